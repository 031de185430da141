"""Decides where the rounds of one session begin and end, and which round each event belongs to."""

from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import AgentRun, SpanBuilder
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT, describe_open
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import Kind
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_common.tools import SPAWNING_TOOLS
from otel_bridge.sources.claude_mpm.assembly.events import SERVICE, LocatedEvent, MpmEvent, MpmEventType
from otel_bridge.sources.claude_mpm.assembly.rounds import MpmRound
from otel_bridge.sources.claude_mpm.assembly.subagents import SubagentPairing
from otel_bridge.sources.claude_mpm.assembly.tools import MpmToolCall, ToolPairing

# Each event is posted by a process or thread of its own, so two that are this close can swap places.
_JITTER = SECOND
# A prompt and the run of its hook are stamped by one process, and either may be off by the jitter.
_PROMPT_HOOK_WINDOW = 2 * _JITTER
# The hook that posts a stop also posts the response, after reading it from the transcript.
_LATE_RESPONSE_WINDOW = 5 * _JITTER


class SessionCheckpoint(NamedTuple):
    """Says how to rebuild a session: restore `state`, then feed the events from `line` on. It holds no user's text."""

    state: dict[str, Any]
    line: int | None  # This is None if no event is needed.


class MpmSession:
    """Holds the open work of one session."""

    def __init__(self, out: Output, options: Options, state: dict[str, Any] | None = None) -> None:
        """Begin a session, or go on from the `state` of a checkpoint."""
        self.last_heard_ns = 0  # In `serve` this is the time of arrival, so that a wrong clock closes nothing.
        self._builder = SpanBuilder(SERVICE, "", out, options)
        self._builder.has_whole_results = False  # claude-mpm's hooks send only a preview of each.
        self._tools = ToolPairing()
        self._subagents = SubagentPairing()
        self._last_event_ns = 0
        self._round: MpmRound | None = None  # This is the latest round or warm-up, open or closed.
        self._last_closed_round: AgentRun | None = None
        self._last_closed_correlation_id = ""
        # If a queued prompt overtook the round with this number, its stop is still to come.
        self._unstopped_turn: int | None = None
        # The run of the prompt hook waits here, since it can be posted before its prompt.
        self._prompt_hook: LocatedEvent | None = None
        if state:
            self._restore(state)
        self._checkpoint = SessionCheckpoint(self._save(), None)

    @property
    def is_idle(self) -> bool:
        if self._open_round is not None or self._prompt_hook is not None:
            return False
        return self._tools.is_idle and self._subagents.is_idle

    @property
    def deadline_ns(self) -> int | None:
        """Return the time at which silence ends the open work, or None if nothing is open."""
        return None if self.is_idle else self.last_heard_ns + self._timeout_ns

    def checkpoint(self) -> SessionCheckpoint:
        """Return the latest point from which this session can be rebuilt."""
        return SessionCheckpoint(self._save(), None) if self.is_idle else self._checkpoint

    def describe(self) -> str:
        """Name the open work, for a message to the user."""
        current = self._open_round
        if current is None:
            what = "background work"
            since_ns = self._last_event_ns if self._prompt_hook is None else self._prompt_hook.time_ns
        else:
            what = "the warm-up" if current.is_warmup else f"round {self._turn}"
            since_ns = current.run.start_ns
        return describe_open(what, self._builder.session_id or "unknown", since_ns)

    def feed(self, located: LocatedEvent, fallback_ns: int) -> None:
        """Take the next event. If neither it nor an earlier one has a time, it gets `fallback_ns`."""
        event = located.event
        # A checkpoint does not hold the session's id, but each event does.
        self._builder.session_id = event.attributes.get(names.SESSION_ID, "")
        self._check_time(located, fallback_ns)
        if self.is_idle:
            self._checkpoint = SessionCheckpoint(self._save(), located.location.line)
        if event.type is MpmEventType.PROMPT:
            self._begin_round(located, "prompt")
        else:
            self._begin_unposted_prompt()
            self._route(located)
        self._last_event_ns = event.time_ns
        self.last_heard_ns = event.arrived_ns or event.time_ns
        if current := self._open_round:
            current.note_context(event)
            # The run of a hook extends its round when its span is made, which may be in the next round.
            if event.type is not MpmEventType.HOOK:
                current.extend_to(event.time_ns)

    def close(self) -> None:
        """Finish all open work as it is, including that in the background."""
        self._begin_unposted_prompt()
        self._close_round(keep_background=False)

    @property
    def _open_round(self) -> MpmRound | None:
        if self._round is not None and self._round.is_open:
            return self._round
        return None

    @property
    def _turn(self) -> int:
        return self._builder.turn or 0

    @property
    def _timeout_ns(self) -> int:
        is_waiting = self._tools.has_open_calls or not self._subagents.is_idle
        return CALL_TIMEOUT if is_waiting else IDLE_TIMEOUT

    def _report(self, rule: Rule, at: LocatedEvent, message: str) -> None:
        self._builder.out.report(rule, at.location, message)

    def _check_time(self, located: LocatedEvent, fallback_ns: int) -> None:
        """Fill in a missing time, close the open work after a long silence, or report a step back in time."""
        event = located.event
        elapsed_ns = event.time_ns - self._last_event_ns
        if not event.time_ns:
            event.time_ns = self._last_event_ns or fallback_ns
        elif elapsed_ns >= self._timeout_ns:
            self.close()
        elif elapsed_ns < -_JITTER:
            message = f"this {event.type} is stamped {-elapsed_ns / SECOND:g} s before the last"
            self._report(Rule.OUT_OF_ORDER, located, message)

    def _route(self, located: LocatedEvent) -> None:
        match located.event.type:
            case MpmEventType.SESSION_END:
                self._close_round(keep_background=False)
            case MpmEventType.HOOK:
                self._on_hook_run(located)
            case MpmEventType.RESPONSE:
                self._on_response(located)
            case MpmEventType.STOP:
                self._on_stop(located)
            case MpmEventType.TOOL_START:
                self._on_tool_start(located)
            case MpmEventType.TOOL_END:
                self._tools.end(located, self._round or self._begin_warmup(located))
            case MpmEventType.AGENT_START:
                self._subagents.start(located, self._round_for_new_work(located))
            case MpmEventType.AGENT_STOP:
                self._subagents.stop(located, self._round or self._begin_warmup(located))

    def _on_tool_start(self, start: LocatedEvent) -> None:
        parent = self._subagents.parent_of_call(start, self._round_for_new_work(start))
        call = MpmToolCall(start, parent)
        is_new = self._tools.start(call)
        if is_new and start.event.name in SPAWNING_TOOLS:
            self._subagents.note_task_call(call)

    def _on_hook_run(self, hook: LocatedEvent) -> None:
        current = self._round
        hook_event = hook.event.attributes.get(names.HOOK_EVENT)
        if hook_event == "UserPromptSubmit":
            follows_its_prompt = current is not None and _is_prompt_of_hook(current.start, hook)
            if not follows_its_prompt:
                self._prompt_hook = hook
                return
        if current is None or (hook_event == "SessionStart" and not current.is_open):
            self._close_round()
            current = self._begin_warmup(hook)
        current.add_hook_run(hook.event)

    def _on_response(self, response: LocatedEvent) -> None:
        if closed := self._closed_round_of(response.event):
            closed.add_late_response(response.event)
            return
        current = self._open_round
        if current is None or current.is_warmup:
            self._report(Rule.END_WITHOUT_START, response, "this response has no prompt")
            current = self._begin_round(response, "unknown")
        current.reply = response.event

    def _closed_round_of(self, response: MpmEvent) -> MpmRound | None:
        """Return the round that the response answers, if its span has gone out already."""
        latest = self._round
        if latest is not None:
            if latest.start is None:
                if response.time_ns < latest.run.end_ns + _LATE_RESPONSE_WINDOW:
                    return latest
            elif response.correlation_id == latest.start.event.correlation_id:
                return None
        closed = self._last_closed_round
        if (
            closed is not None
            and response.correlation_id
            and response.correlation_id == self._last_closed_correlation_id
        ):
            return MpmRound(self._builder.closed_run(closed.trace_id, closed.span_id))
        return None

    def _on_stop(self, stop: LocatedEvent) -> None:
        latest = self._round
        if latest is not None and latest.start is not None:
            if self._last_closed_round is not None and _is_just_before(stop, latest.start):
                self._report(Rule.OUT_OF_ORDER, stop, "this stop comes after the prompt of the next round")
                return
            if latest.is_warmup:
                self._report(Rule.ROUND_WITHOUT_PROMPT, latest.start, "the round that starts here has no prompt")
        elif latest is not None and stop.time_ns <= latest.run.end_ns:
            self._report(Rule.DUPLICATE, stop, "this stop belongs to a round that had ended")
        elif latest is not None and (stop.event.is_expected or self._unstopped_turn == self._turn - 1):
            # A hook refused the first stop, or this one was still owed by a round that a prompt overtook.
            self._unstopped_turn = None
        else:
            self._report(Rule.END_WITHOUT_START, stop, "a round ends here, but no prompt began it")
            self._begin_round(stop, "unknown")
        self._close_round(stop.event)

    def _round_for_new_work(self, start: LocatedEvent) -> MpmRound:
        latest = self._round
        if latest is None:
            return self._begin_warmup(start)
        was_posted_late = start.time_ns < latest.run.end_ns
        if latest.is_open or was_posted_late or not self._subagents.is_idle:
            return latest
        self._report(Rule.ROUND_WITHOUT_PROMPT, start, "work goes on after its round's end, with no new prompt")
        return self._begin_round(start, "unknown")

    def _begin_unposted_prompt(self) -> None:
        """Begin a round at a waiting run of the prompt hook. claude-mpm posts no prompt for its `/mpm` commands."""
        if self._prompt_hook is not None:
            self._begin_round(self._prompt_hook, "command")

    def _begin_round(self, start: LocatedEvent, trigger: str) -> MpmRound:
        """Close the open round, and begin the next at this event."""
        waiting = self._prompt_hook
        if waiting is not None and waiting is not start and not _is_prompt_of_hook(start, waiting):
            self._begin_unposted_prompt()
        hook = self._prompt_hook
        self._prompt_hook = None
        self._close_round()
        # Background work still needs the events of its own round, so the checkpoint moves only without any.
        if self.is_idle:
            # A session that is rebuilt from here remembers no earlier call, so this one must not either.
            self._tools = ToolPairing()
            if start.event.type is MpmEventType.PROMPT:
                first_needed = hook or start
                self._checkpoint = SessionCheckpoint(self._save(), first_needed.location.line)

        event = start.event
        run = self._builder.open_round(_trace_id(Kind.ROUND, event), event.span_id(Kind.ROUND), event.time_ns, trigger)
        self._round = MpmRound(run, start)
        self._round.note_context(event)
        if hook is not None:
            self._round.add_hook_run(hook.event)
        return self._round

    def _begin_warmup(self, start: LocatedEvent) -> MpmRound:
        event = start.event
        run = self._builder.open_warmup(_trace_id(Kind.WARMUP, event), event.span_id(Kind.WARMUP), event.time_ns)
        self._round = MpmRound(run, start)
        return self._round

    def _close_round(self, stop: MpmEvent | None = None, *, keep_background: bool = True) -> None:
        """Close the open calls and subagents, and then the latest round if it is still open."""
        latest = self._round
        if latest is None:
            return
        if stop is not None:
            latest.extend_to(stop.time_ns)
        self._tools.flush_ends(latest)
        background_agent_ids = self._subagents.close(latest, keep_background=keep_background)
        self._tools.close_calls(background_agent_ids)
        if latest.start is None:
            return
        if not latest.is_warmup:
            self._last_closed_round = latest.run
            self._last_closed_correlation_id = latest.start.event.correlation_id
            if stop is None:
                self._unstopped_turn = self._turn
        latest.finish(stop)

    def _save(self) -> dict[str, Any]:
        """Return the state of an idle session, in the form that journals on users' disks have."""
        state: dict[str, Any] = {
            "turn": self._turn,
            "last_ns": self._last_event_ns,
            "unstopped_turn": self._unstopped_turn,
            "run": None,
            "previous": None,
        }
        if self._round is not None:
            run = self._round.run
            state["run"] = [run.kind.value, run.trace_id.hex(), run.span_id.hex(), run.end_ns]
        if closed := self._last_closed_round:
            state["previous"] = [closed.trace_id.hex(), closed.span_id.hex(), self._last_closed_correlation_id]
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        builder = self._builder
        builder.turn = int(state["turn"])
        self._last_event_ns = int(state["last_ns"])
        self._unstopped_turn = state["unstopped_turn"]
        if state["run"]:
            kind, trace_id, span_id, end_ns = state["run"]
            self._round = MpmRound(builder.closed_run(bytes.fromhex(trace_id), bytes.fromhex(span_id), Kind(kind)))
            self._round.extend_to(int(end_ns))
        if state["previous"]:
            trace_id, span_id, correlation_id = state["previous"]
            self._last_closed_round = builder.closed_run(bytes.fromhex(trace_id), bytes.fromhex(span_id))
            self._last_closed_correlation_id = correlation_id
            builder.last_round = self._last_closed_round


def _trace_id(kind: Kind, start: MpmEvent) -> bytes:
    return ids.trace_id(SERVICE, kind, start.key)


def _is_prompt_of_hook(candidate: LocatedEvent | None, hook: LocatedEvent) -> bool:
    """Tell whether the event is the prompt for which this run of the prompt hook was made."""
    if candidate is None or candidate.event.type is not MpmEventType.PROMPT:
        return False
    return abs(candidate.time_ns - hook.time_ns) < _PROMPT_HOOK_WINDOW


def _is_just_before(stop: LocatedEvent, prompt: LocatedEvent) -> bool:
    """Tell whether the stop is that of the round before. A queued prompt follows it so closely that they can swap."""
    return stop.event.timing is prompt.event.timing and 0 < prompt.time_ns - stop.time_ns <= _JITTER
