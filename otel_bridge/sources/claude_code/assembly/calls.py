"""This module follows one tool call from its `tool_use` block to its span."""

from typing import Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.builder import SUCCESS, AgentRun, Anchor, EndStatus, PermissionWait, ToolExecution, WaitClues
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_quotes import MARK
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.privacy.commands import executable_of
from otel_bridge.sources.claude_code.assembly.hook_times import CallTimes, HookTimes
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow, load_object
from otel_bridge.sources.claude_common.messages import ContentBlock
from otel_bridge.sources.claude_common.outcomes import error_text, status_from_error
from otel_bridge.sources.claude_common.tools import (
    DESCRIBED_BY_ARGUMENTS,
    SHELL_TOOLS,
    SPAWNING_TOOLS,
    set_effect,
    tool_attributes,
    tool_summary,
)

# Claude Code overlaps only these. The other calls of one response run one after another.
_CONCURRENT_TOOLS = SPAWNING_TOOLS | {"Read", "Grep", "Glob", "LS", "WebFetch", "WebSearch", "NotebookRead"}
_READ_ONLY_COMMANDS = frozenset({"cat", "ls", "grep", "rg", "find", "head", "tail", "wc", "pwd", "which", "stat"})

# A request that nobody could answer, as in print mode, is refused at once and keeps no person waiting.
REFUSED_WITHOUT_ASKING = ("permission_denied", "blocked_by_hook")


def result_status(row: TranscriptRow, result: ContentBlock) -> EndStatus:
    """Tell how a call ended. Newer versions state the reason in the row, and older ones only in the error text."""
    if not result.is_error:
        return SUCCESS
    error = error_text(load(result.content))
    if row.tool_call_ended == "stopped_during_run" or row.tool_denial_kind == "interrupted":
        return EndStatus(Outcome.INTERRUPTED, "interrupted", error)
    if row.tool_denial_kind:
        return EndStatus(Outcome.DENIED, _denial_type(row), error)
    if row.tool_input_invalid:
        return EndStatus(Outcome.ERROR, "invalid_input", error)
    if row.tool_call_ended == "target_unavailable":
        return EndStatus(Outcome.ERROR, "unknown_tool", error)
    return status_from_error(error)


def _denial_type(row: TranscriptRow) -> str:
    decider = row.permission_decision.source if row.permission_decision else None
    if decider == "hook":
        return "blocked_by_hook"
    if row.tool_denial_kind == "user-rejected" and decider != "config":
        return "rejected"
    return "permission_denied"


class PendingCall(msgspec.Struct, eq=False):
    """This is a tool call that the model has written, and whose result has not been read."""

    id: str
    name: str
    span_id: bytes
    run: AgentRun
    input: Raw
    written_ns: int
    location: Location
    start_is_known: bool = True
    approved_ns: int = 0
    clues: WaitClues = msgspec.field(default_factory=WaitClues)
    key: str = ""  # This is the id, or what stands for one that can repeat. See repeated_ids.py.
    hook_id: str = ""  # Hook events name the call by this. See hook_call_ids.py.
    agent_id: str | None = None
    response_span_id: bytes = b""
    result_is_guess: bool = False
    _arguments: dict[str, Any] | None = None

    @property
    def anchor(self) -> Anchor:
        return Anchor(self.run, self.span_id)

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the decoded input. Most calls never need it, so it is decoded on first use."""
        if self._arguments is None:
            self._arguments = load_object(self.input)
        return self._arguments

    @property
    def may_overlap(self) -> bool:
        """Say whether Claude Code would run this call beside others of its response."""
        if self.name in SHELL_TOOLS:
            return executable_of(text(self.arguments, "command")) in _READ_ONLY_COMMANDS
        return self.name in _CONCURRENT_TOOLS

    def describe(self, hooks: HookTimes, start_ns: int, end_ns: int, status: EndStatus, result: Raw) -> ToolExecution:
        """Describe the finished call. The given times are the transcript's, and those of hooks replace them."""
        name = self.name
        if status.error_type == "blocked_by_hook" and MARK.encode() in bytes(result):
            result = Raw(msgspec.json.encode(status.error))  # which has the hook's command as the user wrote it
        timing = Timing.INFERRED if self.start_is_known else Timing.UNKNOWN
        call = ToolExecution(
            self.span_id,
            start_ns,
            end_ns,
            timing,
            status,
            name=name,
            call_id=self.id,
            is_guess=self.result_is_guess,
            arguments=self.input,
            result=result,
        )
        arguments = self.arguments if name in DESCRIBED_BY_ARGUMENTS else {}
        call.attributes = tool_attributes(name, arguments, status.error)
        set_effect(call, arguments)
        if self.run.builder.keeps_summaries:
            call.summary = tool_summary(self.arguments)
        times = hooks.calls.get(self.hook_id)
        if times is not None:
            self._use_hook_times(call, times)
            if times.execution_ms is not None:
                call.attributes[names.EXECUTION_MS] = times.execution_ms
        if status.outcome is Outcome.UNFINISHED:
            ended_with_process = hooks.exit_after(call.start_ns) == call.end_ns
            call.timing = Timing.INFERRED if ended_with_process else Timing.UNKNOWN
        if times is not None and times.asked_ns and status.error_type not in REFUSED_WITHOUT_ASKING:
            call.wait = self._permission_wait(call, times)
        return call

    def _use_hook_times(self, call: ToolExecution, times: CallTimes) -> None:
        call.end_ns = times.ended_ns or call.end_ns
        if times.started_ns:
            call.start_ns = times.started_ns
            call.timing = Timing.MEASURED
        elif times.execution_ms is not None and not self.start_is_known:
            call.start_ns = call.end_ns - int(times.execution_ms * MILLISECOND)
            call.timing = Timing.INFERRED

    def _permission_wait(self, call: ToolExecution, times: CallTimes) -> PermissionWait:
        """Describe the wait. A hook says when it began, and the best evidence at hand says when it ended."""
        span_id = ids.span_id("wait", self.key)
        wait = PermissionWait(span_id, times.asked_ns, call.end_ns, is_guess=times.asked_is_guess)
        if self.approved_ns:
            wait.end_ns = self.approved_ns
            wait.timing = Timing.MEASURED
        elif times.execution_ms is not None:
            wait.end_ns -= int(times.execution_ms * MILLISECOND)
            wait.timing = Timing.INFERRED
        elif call.status.outcome in (Outcome.DENIED, Outcome.UNFINISHED):
            wait.status = EndStatus(call.status.outcome)
            wait.timing = call.timing
        else:
            wait.timing = Timing.UNKNOWN  # The call ran, but nothing says from when.
        return wait
