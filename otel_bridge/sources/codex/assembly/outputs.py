"""This module tells how a tool call ended. Codex has no flag for that, but begins the output with words of its own."""

import re
from typing import Any

import msgspec

from otel_bridge.assembly.builder import SUCCESS, EndStatus
from otel_bridge.assembly.fields import int64, mapping, number, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.assembly.shell_commands import error_type_of
from otel_bridge.model.span import Outcome
from otel_bridge.sources.codex.assembly.records import Item, text_of

_HEADER = re.compile(
    r"""
    (?: Command:\ (?s:.*?) \n (?=Chunk\ ID:) )?
    (?: Chunk\ ID:\ \w+ \n )?
    (?: Exit\ code:\ (?P<stated>-?\d{1,10}) \n )?
    (?: Script\ (?P<script>[a-z]+) (?:\ with\ cell\ ID\ (?P<cell>\S+))? [^\n]* \n )?
    Wall\ time:?\ (?P<seconds>\d{1,8}(?:\.\d+)?)\ seconds \n
    (?: Process\ exited\ with\ code\ (?P<exited>-?\d{1,10}) \n | Process\ running (?P<running>[^\n]*) \n )?
    (?: [^\n]{1,80} \n ){0,3}?
    Output: \n?
    """,
    re.VERBOSE,
)
_OLD_FORM = '{"output":'

# Each pattern is tried at the start of an output without a header. Further on, the same words would be a tool's own.
_FAILURES = {
    "interrupted": (Outcome.INTERRUPTED, r"(?:Wall time[^\n]*\n)?aborted(?: by user|\Z)"),
    "blocked_by_hook": (Outcome.DENIED, r"(?:Command|Tool call) blocked by PreToolUse hook"),
    "rejected": (Outcome.DENIED, r"(?:exec command|patch) rejected by user|user (?:rejected|cancelled) MCP tool call"),
    "permission_denied": (Outcome.DENIED, r"patch rejected:|approval policy is \w+; reject command"),
    "invalid_input": (Outcome.ERROR, r"failed to parse function arguments"),
    "unknown_tool": (Outcome.ERROR, r"unsupported (?:custom tool )?call"),
    "tool_error": (
        Outcome.ERROR,
        r"(?:exec_command|write_stdin|apply_patch verification) failed|failed in sandbox|(?:execution|tool call) error",
    ),
}
_FAILURE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, (_, pattern) in _FAILURES.items()))
_STOPPED_BY_CODEX = -1


class ToolOutput(msgspec.Struct, gc=False):
    """This is the output of a call, with Codex's own words taken apart from the tool's."""

    text: str
    status: EndStatus = SUCCESS
    exit_code: int | None = None
    ran_ms: float | None = None
    is_running: bool = False  # The command or the script goes on after its call.
    cell_id: str = ""  # A script that goes on is known by this.
    process_id: str = ""  # A command that goes on is known by this.


def read_output(output: Any) -> ToolOutput:
    """Read the `output` of a record."""
    whole = output if type(output) is str else text_of(output.get("content") if type(output) is dict else output)
    if header := _HEADER.match(whole):
        return _after_header(header, whole[header.end() :])
    if whole.startswith(_OLD_FORM) and (old := _read_old_form(whole)):
        return old
    return ToolOutput(whole, _status_of_plain_text(whole))


def status_of_exit_code(code: int, output: str) -> EndStatus:
    if code == 0:
        return SUCCESS
    return EndStatus(Outcome.ERROR, error_type_of(code), output)


def status_of_item(item: Item, output: str) -> EndStatus:
    """Tell how a call ended from its item. `output` is the text that a failure is to show."""
    if item.status == "declined":
        return EndStatus(Outcome.DENIED, "rejected", output)
    if item.exit_code == _STOPPED_BY_CODEX:
        return EndStatus(Outcome.INTERRUPTED, "interrupted")
    if item.exit_code:
        return status_of_exit_code(item.exit_code, output)
    if item.status == "failed":
        return EndStatus(Outcome.ERROR, "tool_error", output)
    return SUCCESS


def _after_header(header: re.Match[str], body: str) -> ToolOutput:
    stated, script, cell, seconds, exited, running = header.groups()
    output = ToolOutput(body, ran_ms=float(seconds) * 1000, is_running=bool(cell), cell_id=cell or "")
    if running is not None:
        output.is_running = True
        output.process_id = running.rpartition(" ")[2]
    if code := stated or exited:
        output.exit_code = int(code)
        output.status = status_of_exit_code(output.exit_code, body)
    elif script == "failed":
        output.status = EndStatus(Outcome.ERROR, "tool_error", body)
    return output


def _read_old_form(whole: str) -> ToolOutput | None:
    """Read the JSON in which older versions give the output of a command or a patch."""
    fields = load(whole.encode(errors="replace"))
    if not isinstance(fields, dict):
        return None
    metadata = mapping(fields, "metadata")
    code = int64(metadata, "exit_code")
    if code is None:
        return None
    body = text(fields, "output")
    seconds = number(metadata, "duration_seconds")
    return ToolOutput(body, status_of_exit_code(code, body), code, None if seconds is None else seconds * 1000)


def _status_of_plain_text(whole: str) -> EndStatus:
    match = _FAILURE.match(whole)
    if match is None or match.lastgroup is None:
        return SUCCESS
    if whole.startswith("exec_command failed") and "Rejected(" in whole:
        return EndStatus(Outcome.DENIED, "rejected" if "rejected by user" in whole else "permission_denied", whole)
    outcome, _ = _FAILURES[match.lastgroup]
    return EndStatus(outcome, match.lastgroup, whole)
