"""This module knows OpenCode's tools, and describes a call of one to the span builder."""

from typing import Any

from otel_bridge.assembly.builder import UNFINISHED, Effect, ToolExecution, ToolNature, effect_of_command
from otel_bridge.assembly.fields import label, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.assembly.shell_commands import shell_attributes
from otel_bridge.model import names
from otel_bridge.model.span import Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.opencode.assembly.calls import CallSite
from otel_bridge.sources.opencode.assembly.outcomes import INVALID_TOOL, SHELL_TOOL, exit_code, tool_status
from otel_bridge.sources.opencode.assembly.records import Part, ToolState

TASK_TOOL = "task"
_SKILL_TOOL = "skill"

ASKING_TOOLS = {"question": ToolNature.QUESTION, "plan_enter": ToolNature.APPROVAL, "plan_exit": ToolNature.APPROVAL}
# An edit waits for the formatter and for a language server, which can take as long as a search.
NATURES = {
    **ASKING_TOOLS,
    **dict.fromkeys(("read", "todoread", "todowrite"), ToolNature.QUICK),
    **dict.fromkeys(("edit", "write", "apply_patch", "glob", "grep", "list"), ToolNature.SEARCH),
}
_READING_TOOLS = frozenset(
    {"read", "glob", "grep", "list", "lsp", "webfetch", "websearch", "codesearch", "todoread", "todowrite", "skill"}
)
# The first of these arguments that a call has is its summary.
_SUMMARY_FIELDS = ("filePath", "pattern", "url", "query", "description", "command", "path", "name")
# Python 3.11 is slow to find a member of an enum.
_MEASURED = Timing.MEASURED
_READS = Effect.READS


def arguments_of(state: ToolState) -> dict[str, Any]:
    arguments = load(state.input)
    return arguments if isinstance(arguments, dict) else {}


def describe_call(site: CallSite, part: Part, state: ToolState, *, with_summary: bool) -> ToolExecution:
    """Return the call of a tool part, with the times of its site."""
    start_ms = state.time.start
    end_ms = state.time.end
    call = ToolExecution(
        site.span_id,
        site.start_ms * MILLISECOND,
        site.end_ms * MILLISECOND,
        _MEASURED,
        tool_status(part, state),
        name=part.tool,
        call_id=part.call_id,
        arguments=state.input,
        result=state.error if state.status == "error" else state.output,
    )
    # Old versions give an aborted call the time of the abort as its start.
    if not start_ms or end_ms < start_ms or (end_ms == start_ms and call.status.error_type == "interrupted"):
        call.timing = Timing.UNKNOWN
    if call.status is UNFINISHED and call.end_ns > call.start_ns:
        call.timing = Timing.INFERRED

    if part.tool == SHELL_TOOL:
        _describe_command(call, state)
    elif part.tool == INVALID_TOOL:
        call.name = label(arguments_of(state), "tool") or INVALID_TOOL
    elif with_summary:
        call.summary = text(arguments_of(state), *_SUMMARY_FIELDS)
    if part.tool in _READING_TOOLS:
        call.effect = _READS
    if part.tool == _SKILL_TOOL and (skill := label(arguments_of(state), "name")):
        call.attributes = {names.SKILL_NAME: skill}
    if state.metadata.background is True:
        call.effect = Effect.STARTS_BACKGROUND
    return call


def _describe_command(call: ToolExecution, state: ToolState) -> None:
    call.command = text(arguments_of(state), "command")
    call.summary = call.command
    call.effect = effect_of_command(call.command)
    call.attributes = shell_attributes(call.command, exit_code(state))
