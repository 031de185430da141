"""One tool call, from its `tool_use` block to its span."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import GUESS, Attributes, Kind, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.privacy.commands import executable_of
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.hook_times import CallTimes
from otel_bridge.sources.claude_code.assembly.prompts import exit_code
from otel_bridge.sources.claude_code.assembly.rows import NOTHING, Block, TranscriptRow, load_object, load_text
from otel_bridge.sources.claude_code.assembly.runs import Anchor, Run
from otel_bridge.sources.claude_code.assembly.scope import SERVICE
from otel_bridge.sources.claude_common.tools import (
    DESCRIBED_BY_ARGUMENTS,
    SHELL_TOOLS,
    SPAWNING_TOOLS,
    tool_attributes,
    tool_summary,
)

AGENT_TOOLS = SPAWNING_TOOLS | {"SendMessage", "Skill"}  # their results may name a subagent

# Claude Code overlaps only these. The other calls of one response run one after another.
_CONCURRENT_TOOLS = SPAWNING_TOOLS | {"Read", "Grep", "Glob", "LS", "WebFetch", "WebSearch", "NotebookRead"}
_READ_ONLY_COMMANDS = frozenset({"cat", "ls", "grep", "rg", "find", "head", "tail", "wc", "pwd", "which", "stat"})

# For versions that record no reason: how the start of the error text reads.
_WORDINGS = (
    ("[Request interrupted", Outcome.INTERRUPTED, "interrupted"),
    ("Interrupted by user", Outcome.INTERRUPTED, "interrupted"),
    ("The user doesn't want to", Outcome.DENIED, "rejected"),
    ("InputValidationError", Outcome.ERROR, "invalid_input"),
    ("No such tool available", Outcome.ERROR, "unknown_tool"),
    ("Permission to use ", Outcome.DENIED, "permission_denied"),
    ("Claude requested permissions", Outcome.DENIED, "permission_denied"),
    ("PreToolUse:", Outcome.DENIED, "blocked_by_hook"),
    ("operation blocked by hook", Outcome.DENIED, "blocked_by_hook"),
)


class Ending(NamedTuple):
    outcome: Outcome
    error_type: str = ""
    error: str = ""


SUCCESS = Ending(Outcome.OK)


def ending_of(row: TranscriptRow, result: Block) -> Ending:
    if not result.is_error:
        return SUCCESS
    error = load_text(result.content).removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    decider = row.permission_decision.source if row.permission_decision else None
    if row.tool_call_ended == "stopped_during_run" or row.tool_denial_kind == "interrupted":
        return Ending(Outcome.INTERRUPTED, "interrupted", error)
    if row.tool_denial_kind:
        by_person = row.tool_denial_kind == "user-rejected" and decider != "config"
        reason = "blocked_by_hook" if decider == "hook" else "rejected" if by_person else "permission_denied"
        return Ending(Outcome.DENIED, reason, error)
    if row.tool_input_invalid:
        return Ending(Outcome.ERROR, "invalid_input", error)
    if row.tool_call_ended == "target_unavailable":
        return Ending(Outcome.ERROR, "unknown_tool", error)
    if (code := exit_code(error)) is not None:
        return Ending(Outcome.ERROR, "killed" if code in (137, 143) else "tool_error", error)
    for wording, outcome, reason in _WORDINGS:
        if error.find(wording, 0, 60) >= 0:
            return Ending(outcome, reason, error)
    return Ending(Outcome.ERROR, "tool_error", error)


def call_span_id(call_id: str) -> bytes:
    return ids.span_id("tool", call_id)


class Call(msgspec.Struct, eq=False):
    id: str
    name: str
    span_id: bytes
    run: Run
    input: Raw
    asked_ns: int  # when the model had written the call
    location: Location
    approved_ns: int = 0
    start_is_known: bool = True
    _arguments: dict[str, Any] | None = None

    @property
    def anchor(self) -> Anchor:
        return Anchor(self.run, self.span_id)

    @property
    def arguments(self) -> dict[str, Any]:
        if self._arguments is None:
            self._arguments = load_object(self.input)
        return self._arguments

    @property
    def may_overlap(self) -> bool:
        if self.name in SHELL_TOOLS:
            return executable_of(text(self.arguments, "command")) in _READ_ONLY_COMMANDS
        return self.name in _CONCURRENT_TOOLS

    def finish(self, start_ns: int, end_ns: int, ending: Ending, result: Raw = NOTHING) -> Span:
        """Emit the span. `start_ns` and `end_ns` are what the transcript suggests; hook times replace them."""
        scope = self.run.scope
        timing = Timing.INFERRED if self.start_is_known else Timing.UNKNOWN
        times = scope.hooks.calls.get(self.id)
        if times is not None:
            end_ns = times.ended_ns or end_ns
            if times.started_ns:
                start_ns = times.started_ns
                timing = Timing.MEASURED
            elif times.execution_ms is not None and not self.start_is_known:
                start_ns = end_ns - int(times.execution_ms * MILLISECOND)
                timing = Timing.INFERRED
        if ending.outcome is Outcome.UNFINISHED:
            timing = Timing.INFERRED if scope.hooks.exit_after(start_ns) == end_ns else Timing.UNKNOWN
        attributes = scope.attributes(Kind.TOOL, ending.outcome, timing, ending.error_type)
        self._describe(attributes, ending)
        name = f"execute_tool {self.name}"
        span = Span(b"", self.span_id, self.run.span_id, name, start_ns, max(start_ns, end_ns), attributes, SERVICE)
        if scope.options.level is not Level.NONE:
            span.summary = tool_summary(self.arguments)
            span.error = ending.error
            if scope.options.level is Level.FULL:
                span.content = {names.TOOL_ARGUMENTS: load(self.input), names.TOOL_RESULT: load(result)}
        if times is not None:
            if times.execution_ms is not None:
                attributes[names.EXECUTION_MS] = times.execution_ms
            # A request that nobody could answer (print mode) is refused at once, and kept no person waiting.
            if times.asked_ns and ending.error_type not in ("permission_denied", "blocked_by_hook"):
                self.run.emit(self._wait(span, times, ending))
        self.run.emit(span)
        return span

    def _describe(self, attributes: Attributes, ending: Ending) -> None:
        attributes |= tool_attributes(self.name, self.arguments if self.name in DESCRIBED_BY_ARGUMENTS else {})
        attributes[names.TOOL_CALL_ID] = self.id
        if ending.error and self.name in SHELL_TOOLS and (code := exit_code(ending.error)) is not None:
            attributes[names.EXIT_CODE] = code

    def _wait(self, call: Span, times: CallTimes, ending: Ending) -> Span:
        end_ns = call.end_ns
        outcome = Outcome.OK
        timing = Timing.MEASURED
        if self.approved_ns:
            end_ns = self.approved_ns
        elif times.execution_ms is not None:
            end_ns = end_ns - int(times.execution_ms * MILLISECOND)
            timing = Timing.INFERRED
        elif ending.outcome in (Outcome.DENIED, Outcome.UNFINISHED):
            outcome = ending.outcome
            timing = Timing(str(call.attributes[names.TIMING]))
        else:
            timing = Timing.UNKNOWN  # the call ran, but nothing says from when
        attributes = self.run.scope.attributes(Kind.WAIT, outcome, timing)
        if times.asked_is_guess:
            attributes[names.MATCH] = GUESS
        start_ns = min(max(times.asked_ns, call.start_ns), call.end_ns)
        end_ns = min(max(end_ns, start_ns), call.end_ns)
        return Span(
            b"", ids.span_id("wait", self.id), self.span_id, "wait permission", start_ns, end_ns, attributes, SERVICE
        )
