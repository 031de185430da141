"""This module decides where the main agent's rounds begin and end. The package's docstring lists the rules."""

from typing import Any, NamedTuple

from otel_bridge.assembly.builder import SUCCESS, AgentRun, EndStatus
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Kind, Link, Outcome
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.conversation import CallWatcher, Conversation
from otel_bridge.sources.claude_code.assembly.launches import TeammateSpawn
from otel_bridge.sources.claude_code.assembly.prompts import UserInput
from otel_bridge.sources.claude_code.assembly.round_keys import RoundKeys
from otel_bridge.sources.claude_code.assembly.rows import UNLOGGED_PROMPT, TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope

TRANSCRIPT_LAG = 2 * SECOND  # Transcripts were measured to lag by 1.3 s at most.
_STOP_TIMEOUT = 5 * SECOND  # This leaves other Stop hooks the time to continue the turn.
_WRITTEN_TOGETHER = SECOND // 2  # Nobody can stop one prompt and send the next in this time.
_DELIVERED_TOGETHER = 5 * SECOND  # Hooks run for each notification in turn, which spreads their rows out.
_FROM_AGENTS = ("notification", "agent")
_ALWAYS_WRITES_STOP_SUMMARY = (2, 1, 327)


class RoundPrompt(NamedTuple):
    """This is the row that opens a round, with links to the background work that it reports on."""

    row: TranscriptRow
    input: UserInput
    time_ns: int
    links: list[Link]


class Rounds:
    """This holds the main agent's conversation, its current round and its warm-up."""

    def __init__(self, scope: SessionScope, watcher: CallWatcher) -> None:
        self.conversation = Conversation(scope, watcher, self._run_for_work)
        self.possible_prompt: RoundPrompt | None = None  # It opens a round if the model answers it.
        self.may_be_over = False  # There is an end marker, but rows can still follow it.
        self.prompt_id = ""  # Hook events name the current round by this.
        self.by_prompt_id: dict[str, AgentRun] = {}
        self.blocked_prompt_ids: set[str] = set()
        self.warmup: AgentRun | None = None
        self.warmup_end_ns = 0
        self.version: tuple[int, ...] = ()  # This is that of the CLI which wrote the last prompt.
        self.spawn: TeammateSpawn | None = None  # This is set if the session is a teammate of another.
        self.keys = RoundKeys(scope)
        self._scope = scope
        self._unanswered: RoundPrompt | None = None  # This is the last prompt, until the model answers it.
        self._round_before: AgentRun | None = None
        self._builder = scope.builder
        self._prompt_location: Location | None = None
        self._reported_for_late_work: AgentRun | None = None
        self._stop_was_blocked = False
        self._writes_stop_summary = False

    @property
    def current(self) -> AgentRun | None:
        """Return the last round, open or closed. Late work joins it."""
        return self._builder.last_round

    @property
    def open(self) -> AgentRun | None:
        """Return the last round if it is still open."""
        run = self._builder.last_round
        return None if run is None or run.closed else run

    @property
    def deadline_ns(self) -> int:
        """Return when the open round counts as over if nothing more is heard."""
        conversation = self.conversation
        has_ended = conversation.stated_end is not None and not conversation.awaits_reply
        if self.may_be_over or has_ended:
            return conversation.last_ns + TRANSCRIPT_LAG
        stopped_ns = self._scope.hooks.stopped_ns
        has_stopped = conversation.is_settled and stopped_ns >= conversation.last_ns - TRANSCRIPT_LAG
        if has_stopped and not self._writes_stop_summary:
            return max(stopped_ns, conversation.last_ns) + _STOP_TIMEOUT
        return conversation.deadline_ns

    def begin(self, prompt: RoundPrompt) -> bool:
        """Finish the round before and open the next. Return False if the prompt was read before."""
        builder = self._builder
        if prompt.row.prompt_id in self.blocked_prompt_ids:
            return False  # The hook that stopped it was traced, and has made its round.
        key = self.keys.key_of(prompt.row, prompt.time_ns)
        if from_hooks := self.keys.take_round_from_hooks(key):
            self._rejoin(from_hooks, prompt)
            return False
        span_id = ids.span_id("round", key)
        is_new = builder.claim(span_id)
        if not is_new and (builder.has_claimed(span_id) or self.open):
            self._scope.report_repeat(span_id, "this prompt")
            return False
        self.possible_prompt = None
        self.finish(next_round_ns=prompt.time_ns)
        self._unanswered = prompt
        self._round_before = builder.last_round
        run = builder.open_round(ids.trace_id("round", key), span_id, prompt.time_ns, prompt.input.trigger)
        if is_new:
            self._start(run, prompt)
            self.keys.note_opened(key, prompt.row, run)
        else:
            # A fork's copy of a round makes no span, but it counts as a turn, and the next round links to it.
            run.closed = True
        return is_new

    def join(self, prompt: RoundPrompt) -> bool:
        """Add a prompt to the round of the one before it, and return True, if the model gets both in one request."""
        run = self.open
        earlier = self._unanswered
        if run is None or earlier is None or not self._came_together(earlier, prompt):
            return False
        if not self._builder.claim(ids.span_id("round", self._scope.id_key(prompt.row.uuid, prompt.time_ns))):
            return False
        self._unanswered = prompt
        said = prompt.input
        if earlier.input.trigger in _FROM_AGENTS and said.trigger not in _FROM_AGENTS:
            run.attributes[names.TRIGGER] = said.trigger
            run.summary = ""
        run.add_prompt(said.text, max(prompt.time_ns, run.start_ns), said.trigger, prompt.row.prompt_length)
        run.links += [link for link in prompt.links if link not in run.links]
        self.conversation.touch(prompt.time_ns)
        self.prompt_id = prompt.row.turn_prompt_id or prompt.row.prompt_id or self.prompt_id
        self.by_prompt_id[self.prompt_id] = run
        return True

    def prompt_refused(self, time_ns: int) -> None:
        """End the round of a prompt that a hook has stopped. It never reached the model, so it is no turn."""
        run = self.current
        self.possible_prompt = None
        if run is None or self._unanswered is None:
            return
        run.attributes.pop(names.TURN, None)
        run.links = []
        self.conversation.touch(time_ns)
        self.conversation.stated_end = EndStatus(Outcome.DENIED)
        self.finish()
        self._builder.last_round = self._round_before
        if self._builder.turn:
            self._builder.turn -= 1

    def finish(self, next_round_ns: int | None = None) -> None:
        """End the main agent's turn, and its round if that is open."""
        run = self.current or self.warmup
        if run is not None:
            status = self.conversation.close_turn(run, next_round_ns)
            if run is self.warmup:
                self.extend_warmup(self.conversation.last_ns)
            elif not run.closed:
                if status.outcome is Outcome.UNFINISHED:
                    message = "the round that starts here never ended"
                    self._scope.report(Rule.START_WITHOUT_END, message, self._prompt_location)
                times = self._scope.hooks.prompts.get(self.prompt_id)
                stopped_ns = times.stopped_ns if times else 0
                run.finish(max(self.conversation.last_ns, stopped_ns), status)
        self.may_be_over = False
        self._stop_was_blocked = False
        self._unanswered = None

    def stop_blocked(self) -> None:
        """Note that a Stop hook has told the agent to go on."""
        self._stop_was_blocked = True
        self.conversation.awaits_reply = True

    def stop_hooks_ran(self, row: TranscriptRow, time_ns: int) -> None:
        """Take a `stop_hook_summary` row, which ends the round unless a hook had something to tell the model."""
        self._writes_stop_summary = True
        was_blocked = self._stop_was_blocked
        self._stop_was_blocked = False
        if self.open is None:
            if self.current is None and not self.conversation.is_idle:
                self._scope.report(Rule.ROUND_WITHOUT_PROMPT, "a round ends here, but no prompt began it")
            return
        self.conversation.touch(time_ns)
        may_go_on = was_blocked or load(row.hook_errors) or load(row.hook_additional_context)
        if may_go_on and not row.prevented_continuation:
            self.may_be_over = not was_blocked
        else:
            self.turn_ended(time_ns)

    def turn_ended(self, time_ns: int) -> None:
        """Take an end marker."""
        conversation = self.conversation
        if self.open is not None:
            conversation.touch(time_ns)
            if not conversation.calls and conversation.stated_end is None:
                conversation.stated_end = SUCCESS
        self.finish()

    def run_failed(self, error_type: str, time_ns: int) -> None:
        """Take the end of a headless run that failed, as by reaching its limit of turns. An earlier cause counts."""
        if self.conversation.stated_end is None:
            self.conversation.stated_end = EndStatus(Outcome.ERROR, error_type)
        self.turn_ended(time_ns)

    def process_exited(self) -> None:
        """Take the row that Claude Code writes as it exits, which can reach the file ahead of the round's last rows."""
        if self.conversation.is_settled:
            self.finish()
        else:
            self.may_be_over = True

    def warmup_at(self, time_ns: int) -> AgentRun:
        """Return the warm-up, opened if need be, and stretched to include the time."""
        if self.warmup is None:
            # A resumed session warms up again, so the id depends on the round before.
            previous_id = self.current.span_id.hex() if self.current else ""
            parts = ("warmup", self._scope.session_id, previous_id)
            self.warmup = self._builder.open_warmup(ids.trace_id(*parts), ids.span_id(*parts), time_ns)
            self.warmup.closed = not self._builder.claim(self.warmup.span_id)
            self.warmup_end_ns = time_ns
        self.warmup.start_ns = min(self.warmup.start_ns, time_ns)
        self.extend_warmup(time_ns)
        return self.warmup

    def extend_warmup(self, time_ns: int) -> None:
        self.warmup_end_ns = max(self.warmup_end_ns, time_ns)

    def finish_warmup(self) -> None:
        if self.warmup is not None:
            self.warmup.finish(self.warmup_end_ns)
            self.warmup = None

    def save(self) -> dict[str, Any]:
        return {
            "turn": self._builder.turn,
            "round": self.current.anchor.save() if self.current else None,
            "prompt_id": self.prompt_id,
            "directory": self._builder.projects.save(),
            "cache": self._builder.cache.save(),
            "compacted": self.conversation.is_compacted,
            "waits": self.conversation.waits.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._builder.turn = saved["turn"]
        self.prompt_id = saved["prompt_id"]
        self.conversation.is_compacted = saved["compacted"]
        if "directory" in saved:
            self._builder.projects.restore(saved["directory"])
        self._builder.cache.restore(saved.get("cache"))
        self.conversation.waits.restore(saved.get("waits", {}))
        if saved["round"]:
            run = self._builder.restore_anchor(saved["round"]).run
            self._builder.last_round = run
            self.by_prompt_id[self.prompt_id] = run

    def _rejoin(self, run: AgentRun, prompt: RoundPrompt) -> None:
        """Let the transcript's work join a round that has gone out from hooks alone."""
        self.possible_prompt = None
        self.finish(next_round_ns=prompt.time_ns)
        self._builder.last_round = run
        self._reported_for_late_work = run
        self.conversation.start_turn(prompt.time_ns)

    def _start(self, run: AgentRun, prompt: RoundPrompt) -> None:
        """Fill in a new round from its prompt, and start the turn."""
        row = prompt.row
        said = prompt.input
        self._builder.times_are_unknown = False
        self.conversation.start_turn(prompt.time_ns)
        self.prompt_id = row.turn_prompt_id or row.prompt_id or ""
        self.by_prompt_id[self.prompt_id] = run
        self._prompt_location = self._scope.location
        self.version = _version(row)
        if not self._writes_stop_summary:
            self._writes_stop_summary = self.version >= _ALWAYS_WRITES_STOP_SUMMARY
        self._use_prompt_hook(run)
        if self.spawn is not None and (said.trigger != "prompt" or self._builder.turn == 1):
            _put_under_spawn(run, self.spawn)
        run.links += prompt.links
        run.attributes.update(self._builder.projects.attributes(row.cwd, row.git_branch))
        if said.command:
            run.attributes[names.COMMAND] = said.command
        if row.version:
            run.attributes[names.AGENT_VERSION] = row.version
        run.start_is_known = row.subtype != UNLOGGED_PROMPT
        if run.start_is_known:
            run.add_prompt(said.text, run.start_ns, said.trigger, row.prompt_length)

    def _came_together(self, earlier: RoundPrompt, prompt: RoundPrompt) -> bool:
        conversation = self.conversation
        is_repeat = earlier.row.uuid == prompt.row.uuid
        if is_repeat or conversation.stated_end is not None or self._builder.times_are_unknown:
            return False
        gap_ns = abs(prompt.time_ns - earlier.time_ns)
        if prompt.input.trigger in _FROM_AGENTS or earlier.input.trigger in _FROM_AGENTS:
            return gap_ns < _DELIVERED_TOGETHER
        return gap_ns < _WRITTEN_TOGETHER and not conversation.requests.attempts

    def _use_prompt_hook(self, run: AgentRun) -> None:
        """Start the round when its prompt was submitted, and put it into its caller's trace if that is wanted."""
        hooks = self._scope.hooks
        times = hooks.prompts.get(self.prompt_id)
        if times is not None and times.submitted_ns:
            run.start_ns = min(run.start_ns, times.submitted_ns)
        if self._scope.options.inherit_traceparent:
            caller = ids.parse_traceparent(times.traceparent if times else hooks.traceparent)
            if caller is not None:
                run.trace_id, run.parent_id = caller

    def _run_for_work(self, row: TranscriptRow, time_ns: int) -> AgentRun:
        """Return the round or the warm-up to which the main agent's next piece of work belongs."""
        self.may_be_over = False
        if self.possible_prompt is not None and self.open is None:
            self.begin(self.possible_prompt)
        self._unanswered = None
        run = self._builder.last_round
        if run is None:
            warmup = self.warmup_at(time_ns)
            warmup.attributes.update(self._builder.projects.attributes(row.cwd, row.git_branch))
            return warmup
        if run.closed and run is not self._reported_for_late_work:
            self._reported_for_late_work = run
            self._scope.report(Rule.ROUND_WITHOUT_PROMPT, "work goes on after the end of its round, with no new prompt")
        return run


def _put_under_spawn(run: AgentRun, spawn: TeammateSpawn) -> None:
    """Make a teammate's turn a run of a subagent in its lead's trace, as it would be in the lead's own process."""
    run.kind = Kind.AGENT
    run.trace_id = spawn.trace_id
    run.parent_id = spawn.span_id
    run.agent_name = spawn.name
    run.links = []
    run.attributes = {names.AGENT_ID: spawn.address, names.BACKGROUND: True}


def _version(row: TranscriptRow) -> tuple[int, ...]:
    """Return the numbers in the version of the CLI that wrote a row."""
    parts = (row.version or "").split(".")[:3]
    # The limit on digits keeps a damaged version from making `int` raise.
    return tuple(int(part) for part in parts if part.isdecimal() and len(part) < 9)
