"""Where the main agent's rounds begin and end."""

from typing import Any, NamedTuple

from otel_bridge.assembly.lenient_json import load
from otel_bridge.assembly.turns import previous_round, project_attributes
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Link, Outcome
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.calls import SUCCESS
from otel_bridge.sources.claude_code.assembly.prompts import Input
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from otel_bridge.sources.claude_code.assembly.runs import Anchor, Run
from otel_bridge.sources.claude_code.assembly.scope import SERVICE, Scope
from otel_bridge.sources.claude_code.assembly.thread import CallWatcher, Thread

TRANSCRIPT_LAG = 2 * SECOND  # transcripts lag by 1.3 s at most
_AFTER_STOP = 5 * SECOND
_ALWAYS_SUMS_UP_STOP_HOOKS = (2, 1, 327)


class Opener(NamedTuple):
    row: TranscriptRow
    input: Input
    time_ns: int
    links: list[Link]


class Rounds:
    def __init__(self, scope: Scope, watcher: CallWatcher) -> None:
        self.scope = scope
        self.thread = Thread(scope, watcher, self._run_for_work)
        self.current: Run | None = None  # the last round, open or closed; late work joins it
        self.warmup: Run | None = None
        self.opener: Opener | None = None
        self.by_prompt: Recent[str, Run] = Recent(200)
        self.denied: set[str | None] = set()  # ids of the prompts that a hook blocked
        self.turn: int | None = 0  # None where reading began in the middle of the file
        self.may_be_over = False  # there is an end marker, but rows can still follow it
        self.prompt_id = ""
        self.warmup_end_ns = 0
        self._overrun: Run | None = None  # the last round that was reported to have work after its end
        self._stop_was_blocked = False
        self._sums_up_stop_hooks = False

    @property
    def open(self) -> Run | None:
        return self.current if self.current is not None and not self.current.closed else None

    @property
    def deadline_ns(self) -> int:
        """When the open round counts as over if nothing more is heard."""
        thread = self.thread
        if self.may_be_over or (thread.ending is not None and not thread.awaits_reply):
            return thread.last_ns + TRANSCRIPT_LAG
        if (
            thread.settled
            and not self._sums_up_stop_hooks
            and self.scope.hooks.stopped_ns >= thread.last_ns - TRANSCRIPT_LAG
        ):
            return max(self.scope.hooks.stopped_ns, thread.last_ns) + _AFTER_STOP
        return thread.deadline_ns

    def begin(self, opener: Opener) -> Run | None:
        """Open a round, unless its prompt was read before, as it is in a fork's copy of history."""
        row, prompt, time_ns, links = opener
        key = row.uuid or f"{self.scope.session_id} {time_ns}"
        run = Run(
            self.scope, Kind.ROUND, ids.span_id("round", key), time_ns, ids.trace_id("round", key), subject=SERVICE
        )
        is_own = self.scope.owners.get(run.span_id) == self.scope.session_id
        run.closed = not self.scope.is_new(run.span_id, "this prompt")
        if is_own or (run.closed and self.open):
            return None
        self.opener = None
        self.finish(before_ns=time_ns)
        previous = self.current
        self.current = run
        self.turn = None if self.turn is None else self.turn + 1
        if run.closed:
            return None
        self.scope.untimed = False
        self.thread.start_turn(time_ns)
        self.prompt_id = row.turn_prompt_id or row.prompt_id or ""
        self._sums_up_stop_hooks = self._sums_up_stop_hooks or _version(row) >= _ALWAYS_SUMS_UP_STOP_HOOKS
        self.by_prompt[self.prompt_id] = run
        self._use_prompt_hook(run)
        run.location = self.scope.location
        run.attributes = project_attributes(row.cwd, row.git_branch)
        run.links = [previous_round(previous.trace_id, previous.span_id), *links] if previous else links
        run.attributes[names.TRIGGER] = prompt.trigger
        for name, value in (
            (names.TURN, self.turn),
            (names.COMMAND, prompt.command),
            (names.AGENT_VERSION, row.version),
        ):
            if value:
                run.attributes[name] = value
        run.start_is_known = prompt.trigger != "unknown"
        if run.start_is_known:
            run.add_prompt(prompt.text, run.start_ns, prompt.trigger)
        return run

    def finish(self, before_ns: int | None = None) -> None:
        run = self.current or self.warmup
        if run is not None:
            ending = self.thread.wind_up(run, before_ns)
            if run is self.warmup:
                self.extend_warmup(self.thread.last_ns)
            elif not run.closed:
                times = self.scope.hooks.prompts.get(self.prompt_id)
                if ending.outcome is Outcome.UNFINISHED:
                    self.scope.report(Rule.START_WITHOUT_END, "the round that starts here never ended", run.location)
                run.finish(max(self.thread.last_ns, times.stopped_ns if times else 0), *ending)
        self.may_be_over = self._stop_was_blocked = False

    def stop_blocked(self) -> None:
        self._stop_was_blocked = self.thread.awaits_reply = True

    def stop_hooks_ran(self, row: TranscriptRow, time_ns: int) -> None:
        self._sums_up_stop_hooks = True
        was_blocked = self._stop_was_blocked
        self._stop_was_blocked = False
        if self.open is None:
            if self.current is None and not self.thread.idle:
                self.scope.report(Rule.ROUND_WITHOUT_PROMPT, "a round ends here, but no prompt began it")
            return
        self.thread.touch(time_ns)
        if row.prevented_continuation or not (
            was_blocked or load(row.hook_errors) or load(row.hook_additional_context)
        ):
            self.turn_ended(time_ns)
        else:
            self.may_be_over = not was_blocked

    def turn_ended(self, time_ns: int) -> None:
        if self.open is not None:
            self.thread.touch(time_ns)
            if not self.thread.calls:
                self.thread.ending = self.thread.ending or SUCCESS
        self.finish()

    def process_exited(self) -> None:
        # The marker can reach the file ahead of the last rows.
        if self.thread.settled:
            self.finish()
        else:
            self.may_be_over = True

    def warmup_at(self, time_ns: int) -> Run:
        """The warm-up, opened if need be. A resumed session warms up again, so its id depends on the round before."""
        if self.warmup is None:
            parts = ("warmup", self.scope.session_id, self.current.span_id.hex() if self.current else "")
            self.warmup = Run(self.scope, Kind.WARMUP, ids.span_id(*parts), time_ns, ids.trace_id(*parts))
            self.warmup.closed = not self.scope.is_new(self.warmup.span_id)
            self.warmup_end_ns = time_ns
        self.warmup.start_ns = min(self.warmup.start_ns, time_ns)
        self.extend_warmup(time_ns)
        return self.warmup

    def extend_warmup(self, time_ns: int) -> None:
        self.warmup_end_ns = max(self.warmup_end_ns, time_ns)

    def finish_warmup(self) -> None:
        if self.warmup is not None:
            self.warmup.finish(self.warmup_end_ns, Outcome.OK)
            self.warmup = None

    def save(self) -> dict[str, Any]:
        current = self.current and Anchor(self.current, self.current.span_id).as_text()
        return {"turn": self.turn, "round": current, "prompt_id": self.prompt_id, "compacted": self.thread.compacted}

    def restore(self, saved: dict[str, Any]) -> None:
        self.turn = saved["turn"]
        self.prompt_id = saved["prompt_id"]
        self.thread.compacted = saved["compacted"]
        if saved["round"]:
            self.current = self.by_prompt[self.prompt_id] = Anchor.from_text(self.scope, saved["round"]).run

    def _run_for_work(self, row: TranscriptRow, time_ns: int) -> Run:
        self.may_be_over = False
        if self.opener is not None and self.open is None:
            self.begin(self.opener)
        if self.current is None:
            return self.warmup_at(time_ns)
        if self.current.closed and self.current is not self._overrun:
            self._overrun = self.current
            self.scope.report(Rule.ROUND_WITHOUT_PROMPT, "work goes on after the end of its round, with no new prompt")
        return self.current

    def _use_prompt_hook(self, run: Run) -> None:
        times = self.scope.hooks.prompts.get(self.prompt_id)
        if times is not None and times.submitted_ns:
            run.start_ns = min(run.start_ns, times.submitted_ns)
        if self.scope.options.inherit_traceparent:
            caller = ids.parse_traceparent(times.traceparent if times else self.scope.hooks.traceparent)
            if caller is not None:
                run.trace_id, run.parent_id = caller


def _version(row: TranscriptRow) -> tuple[int, ...]:
    return tuple(int(part) for part in (row.version or "").split(".")[:3] if part.isdecimal() and len(part) < 9)
