"""One session: where its rounds begin and end, and which round each event belongs to."""

from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.turns import (
    CALL_TIMEOUT,
    IDLE_TIMEOUT,
    conversation,
    describe_open,
    previous_round,
    prompt_event,
    timing_without_end,
)
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import GUESS, Attributes, Kind, Link, Outcome, Span, Timing, base_attributes, span_name
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_common.tools import SPAWNING_TOOLS
from otel_bridge.sources.claude_mpm.assembly.delegations import Delegations
from otel_bridge.sources.claude_mpm.assembly.events import Event, Step
from otel_bridge.sources.claude_mpm.assembly.spans import SERVICE, Half, Run, least_certain, session_attributes
from otel_bridge.sources.claude_mpm.assembly.tools import Call, Tools

_JITTER = SECOND  # each event is posted by a process or thread of its own
_PROMPT_HOOK = "UserPromptSubmit"


class Checkpoint(NamedTuple):
    """A new `Session` with `state`, fed the events from `line` on, is where this one is. Holds no user's text."""

    state: dict[str, Any]
    line: int | None  # None if it needs no event


class Session:
    def __init__(self, out: Output, state: dict[str, Any] | None = None) -> None:
        self.heard_ns = 0
        self._out = out
        self._tools = Tools()
        self._delegations = Delegations()
        self._turn = 0
        self._unstopped_turn: int | None = None  # if a queued prompt overtook that round, its stop is still to come
        self._id: object = "unknown"
        self._last_ns = 0
        self._run: Run | None = None  # the latest, open or closed
        self._previous: Link | None = None
        self._previous_alias = ""  # of that round's prompt
        self._context: Attributes = {}
        self._reply: Event | None = None
        self._prompt_hook: Half | None = None  # it can be posted before its prompt
        if state:
            self._restore(state)
        self._resume = Checkpoint(self._state(), None)

    @property
    def idle(self) -> bool:
        return self._open is None and self._prompt_hook is None and self._tools.idle and self._delegations.idle

    @property
    def patience_ns(self) -> int:
        return CALL_TIMEOUT if self._tools.has_open_calls or not self._delegations.idle else IDLE_TIMEOUT

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._state(), None) if self.idle else self._resume

    def describe(self) -> str:
        run = self._open
        start = run.start if run else self._prompt_hook
        what = "background work" if run is None else f"round {self._turn}" if run.kind is Kind.ROUND else "the warm-up"
        return describe_open(what, self._id, start.time_ns if start else self._last_ns)

    def feed(self, half: Half, fallback_ns: int) -> None:
        event = half.event
        self._id = event.attributes.get(names.SESSION_ID, self._id)
        if not event.time_ns:
            event.time_ns = self._last_ns or fallback_ns
        elif event.time_ns - self._last_ns >= self.patience_ns:
            self.close()
        elif event.time_ns < self._last_ns - _JITTER:
            early = (self._last_ns - event.time_ns) / SECOND
            self._out.report(
                Rule.OUT_OF_ORDER, half.location, f"this {event.step} is stamped {early:g} s before the last"
            )
        if self.idle:
            self._resume = Checkpoint(self._state(), half.location.line)
        if event.step is Step.PROMPT:
            self._begin(half, "prompt")
        else:
            self._begin_unposted_prompt()
            self._route(half)
        self._last_ns = event.time_ns
        self.heard_ns = event.arrived_ns or event.time_ns
        if self._open is not None:
            self._open.end_ns = max(self._open.end_ns, event.time_ns if event.step is not Step.HOOK else 0)
            self._context = event.context | self._context

    def close(self) -> None:
        self._begin_unposted_prompt()
        self._finish(None, for_good=True)

    @property
    def _open(self) -> Run | None:
        return self._run if self._run is not None and self._run.start is not None else None

    def _route(self, half: Half) -> None:
        event = half.event
        if event.step is Step.SESSION_END:
            self._finish(None, for_good=True)
        elif event.step is Step.HOOK:
            self._hook(half)
        elif event.step is Step.RESPONSE:
            self._respond(half)
        elif event.step is Step.STOP:
            self._stop(half)
        elif event.step is Step.TOOL_END:
            self._tools.end(half, self._run or self._warm_up(half))
        elif event.step is Step.AGENT_STOP:
            self._delegations.stop(half, self._run or self._warm_up(half))
        elif event.step is Step.AGENT_START:
            self._delegations.start(half, self._run_for_new_work(half))
        else:
            run = self._run_for_new_work(half)
            delegates = event.name in SPAWNING_TOOLS
            call = Call(half, *self._delegations.parent_for(half, run, delegates=delegates))
            if self._tools.start(call) and delegates:
                self._delegations.call_started(call)

    def _hook(self, half: Half) -> None:
        event = half.event
        run = self._open
        hook = event.attributes.get(names.HOOK_EVENT)
        if hook == _PROMPT_HOOK and not (run and run.start and _is_its_prompt(run.start, half)):
            self._prompt_hook = half
            return
        if self._run is None or (run is None and hook == "SessionStart"):
            self._finish(None)
            run = self._warm_up(half)
        run = run or self._run
        assert run is not None
        run.emit(run.child(Kind.HOOK, event.name, None, half))

    def _respond(self, half: Half) -> None:
        if (run := self._sent_round_of(half)) is not None:
            span = run.child(Kind.MESSAGE, "", None, half)
            span.content = conversation(None, _said(half.event))
            run.emit(span)
            return
        if self._open is None or self._open.kind is Kind.WARMUP:
            self._out.report(Rule.END_WITHOUT_START, half.location, "this response has no prompt")
            self._begin(half, "unknown")
        self._reply = half.event

    def _sent_round_of(self, response: Half) -> Run | None:
        """For a response that comes after its round has gone out."""
        run = self._run
        previous = self._previous
        alias = response.event.alias
        if run is not None and run.start is None:
            if response.time_ns < run.end_ns + 5 * _JITTER:
                return run
        elif run is not None and run.start is not None and alias == run.start.event.alias:
            return None
        if previous is not None and alias and alias == self._previous_alias:
            return Run(self._out, Kind.ROUND, previous.trace_id, previous.span_id, response.time_ns)
        return None

    def _stop(self, half: Half) -> None:
        run = self._open
        if run is not None and run.start is not None and self._previous and _is_just_before(half, run.start):
            self._out.report(Rule.OUT_OF_ORDER, half.location, "this stop comes after the prompt of the next round")
            return
        if run is None and self._run is not None and half.time_ns <= self._run.end_ns:
            self._out.report(Rule.DUPLICATE, half.location, "this stop belongs to a round that had ended")
        elif (
            run is None and self._run is not None and (half.event.is_expected or self._unstopped_turn == self._turn - 1)
        ):
            self._unstopped_turn = None
        elif run is None:
            self._out.report(Rule.END_WITHOUT_START, half.location, "a round ends here, but no prompt began it")
            self._begin(half, "unknown")
        elif run.kind is Kind.WARMUP and run.start is not None:
            self._out.report(Rule.ROUND_WITHOUT_PROMPT, run.start.location, "the round that starts here has no prompt")
        self._finish(half.event)

    def _run_for_new_work(self, half: Half) -> Run:
        run = self._run
        if run is None:
            return self._warm_up(half)
        if run.start is not None or half.time_ns < run.end_ns or not self._delegations.idle:
            return run
        self._out.report(
            Rule.ROUND_WITHOUT_PROMPT, half.location, "work goes on after its round's end, with no new prompt"
        )
        return self._begin(half, "unknown")

    def _begin_unposted_prompt(self) -> None:
        """claude-mpm posts no prompt for its own `/mpm` commands, only the run of its hook."""
        if self._prompt_hook is not None:
            self._begin(self._prompt_hook, "command")

    def _begin(self, half: Half, trigger: str) -> Run:
        if self._prompt_hook not in (None, half) and not _is_its_prompt(half, self._prompt_hook or half):
            self._begin_unposted_prompt()
        hook = self._prompt_hook
        self._prompt_hook = None
        self._finish(None)
        if self.idle:  # or else background work needs the events of its own round
            self._tools = Tools()
            if half.event.step is Step.PROMPT:
                self._resume = Checkpoint(self._state(), (hook or half).location.line)
        self._turn += 1
        self._context = {names.TRIGGER: trigger, names.TURN: self._turn, **half.event.context}
        run = self._start_run(Kind.ROUND, half)
        if hook is not None:
            run.emit(run.child(Kind.HOOK, hook.event.name, None, hook))
        return run

    def _warm_up(self, half: Half) -> Run:
        self._context = {}
        return self._start_run(Kind.WARMUP, half)

    def _start_run(self, kind: Kind, half: Half) -> Run:
        trace_id = ids.trace_id(SERVICE, kind, half.event.key)
        self._run = Run(self._out, kind, trace_id, half.span_id(kind), half.time_ns, half)
        return self._run

    def _finish(self, stop: Event | None, *, for_good: bool = False) -> None:
        run = self._run
        if run is None:
            return
        if stop is not None:
            run.end_ns = max(run.end_ns, stop.time_ns)
        self._tools.settle_ends(run)
        self._tools.close(run, self._delegations.close(run, for_good=for_good))
        if run.start is not None:
            self._out.spans.append(self._span_of(run, run.start, stop))
            if run.kind is Kind.ROUND:
                self._previous = previous_round(run.trace_id, run.span_id)
                self._previous_alias = run.start.event.alias
                self._unstopped_turn = self._unstopped_turn if stop else self._turn
        run.start = self._reply = None

    def _span_of(self, run: Run, start: Half, stop: Event | None) -> Span:
        first = start.event
        reply = self._reply
        last = stop or reply
        outcome = last.outcome if last else Outcome.OK if run.kind is Kind.WARMUP else Outcome.UNFINISHED
        timing = least_certain(first.timing, (last or first).timing)
        if outcome is Outcome.UNFINISHED:
            self._out.report(Rule.START_WITHOUT_END, start.location, "the round that starts here never ended")
            timing = least_certain(timing, timing_without_end(first.time_ns, run.end_ns))
        if run.kind is Kind.ROUND and first.step not in (Step.PROMPT, Step.HOOK):
            timing = Timing.UNKNOWN
        attributes = base_attributes(run.kind, outcome, timing, last.error_type if last else "")
        attributes |= session_attributes(first) | self._context
        name = span_name(run.kind, SERVICE if run.kind is Kind.ROUND else "")
        span = Span(run.trace_id, run.span_id, b"", name, first.time_ns, run.end_ns, attributes, SERVICE)
        if run.kind is Kind.WARMUP:
            span.start_ns -= first.duration_ns or 0
            return span
        attributes[names.AGENT_NAME] = SERVICE
        span.links = [self._previous] if self._previous else []
        span.error = stop.error if stop else ""
        span.content = conversation(_said(first) if first.step is Step.PROMPT else None, _said(reply or stop))
        if reply is not None:
            attributes[names.RESPONSE_LENGTH] = reply.attributes[names.RESPONSE_LENGTH]
        if first.step is Step.PROMPT:
            span.events = [prompt_event(first.time_ns, first.attributes[names.PROMPT_LENGTH])]
            span.summary = first.summary
            if reply is not None and not (first.alias and first.alias == reply.alias):
                attributes[names.MATCH] = GUESS
        return span

    def _state(self) -> dict[str, Any]:
        run = self._run
        previous = self._previous
        return {
            "turn": self._turn,
            "last_ns": self._last_ns,
            "unstopped_turn": self._unstopped_turn,
            "run": run and [run.kind.value, run.trace_id.hex(), run.span_id.hex(), run.end_ns],
            "previous": previous and [previous.trace_id.hex(), previous.span_id.hex(), self._previous_alias],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._turn = int(state["turn"])
        self._last_ns = int(state["last_ns"])
        self._unstopped_turn = state["unstopped_turn"]
        if state["run"]:
            kind, trace_id, span_id, end_ns = state["run"]
            self._run = Run(self._out, Kind(kind), bytes.fromhex(trace_id), bytes.fromhex(span_id), int(end_ns))
        if state["previous"]:
            trace_id, span_id, self._previous_alias = state["previous"]
            self._previous = previous_round(bytes.fromhex(trace_id), bytes.fromhex(span_id))


def _is_its_prompt(prompt: Half, hook: Half) -> bool:
    return prompt.event.step is Step.PROMPT and abs(prompt.time_ns - hook.time_ns) < 2 * _JITTER


def _is_just_before(stop: Half, prompt: Half) -> bool:
    """A prompt that was queued follows the last round's stop so closely that their posts can swap."""
    return stop.event.timing is prompt.event.timing and 0 < prompt.time_ns - stop.time_ns <= _JITTER


def _said(event: Event | None) -> str | None:
    return event.content if event is not None and isinstance(event.content, str) else None
