"""This module tells how a tool call or a response ended. OpenCode stores a failed command as completed."""

import msgspec

from otel_bridge.assembly.builder import INTERRUPTED, SUCCESS, UNFINISHED, EndStatus
from otel_bridge.assembly.fields import label
from otel_bridge.assembly.shell_commands import error_type_of
from otel_bridge.model.span import Outcome
from otel_bridge.sources.opencode.assembly.records import MessageError, Part, ToolState, text_of

SHELL_TOOL = "bash"
INVALID_TOOL = "invalid"  # It stands in for a tool that does not exist, or whose arguments were no JSON.
REJECTED = "rejected"

_ABORTED = "MessageAbortedError"
_LARGEST_EXIT_CODE = 2**32  # Windows has codes of 32 bits.
_NO_ARGUMENTS = msgspec.Raw(b"{}")

# OpenCode's own words stand at the start of an error, after these.
_ERROR_PREFIXES = ("Error: ", "Tool execution failed: ")
_ERRORS = {
    "The user rejected permission": (Outcome.DENIED, REJECTED),
    "The user dismissed this question": (Outcome.DENIED, REJECTED),
    "The user has specified a rule": (Outcome.DENIED, "permission_denied"),
    "Tool execution aborted": (Outcome.INTERRUPTED, "interrupted"),
    "Task cancelled": (Outcome.INTERRUPTED, "interrupted"),
    "Cancelled": (Outcome.INTERRUPTED, "interrupted"),
}
_INVALID_ARGUMENTS = " tool was called with invalid arguments"
_ERROR_WINDOW = 120  # characters, which is enough for the name of an MCP tool before those words

# OpenCode's own words stand at the end of a command's output.
_OUTPUT_WINDOW = 400
_ABORT_NOTES = ("User aborted the command\n</", "(Command was aborted)")
_TIMEOUT_NOTES = ("terminated command after exceeding timeout", "(Command timed out after")


def has_ended(state: ToolState) -> bool:
    return state.status in ("completed", "error")


def was_made(state: ToolState) -> bool:
    """Say whether the model finished asking for a call. A stream that breaks off can leave the start of one."""
    if state.status == "pending":
        return False
    if state.status != "error":
        return True
    was_never_run = state.time.start == state.time.end and state.input == _NO_ARGUMENTS
    return not (was_never_run and _status_of_error(state).outcome is Outcome.INTERRUPTED)


def exit_code(state: ToolState) -> int | None:
    code = state.metadata.exit
    return code if type(code) is int and abs(code) < _LARGEST_EXIT_CODE else None


def tool_status(part: Part, state: ToolState) -> EndStatus:
    """Tell how a tool call ended."""
    if state.status == "error":
        return _status_of_error(state)
    if state.status != "completed":
        return UNFINISHED
    if part.tool == SHELL_TOOL and state.metadata.exit != 0:
        return _status_of_command(state)
    if part.tool == INVALID_TOOL:
        error = text_of(state.output)
        return EndStatus(Outcome.ERROR, "unknown_tool" if "unavailable tool" in error else "invalid_input", error)
    return SUCCESS


def error_status(error: MessageError) -> EndStatus:
    """Tell how a response with an error ended, and so its run."""
    if error.name == _ABORTED:
        return INTERRUPTED
    error_type = str(error.data.status_code or label({"name": error.name}, "name") or "api_error")
    return EndStatus(Outcome.ERROR, error_type, text_of(error.data.message))


def _status_of_error(state: ToolState) -> EndStatus:
    error = text_of(state.error)
    if state.metadata.interrupted is True:
        return EndStatus(Outcome.INTERRUPTED, "interrupted", error)
    opening = error[:_ERROR_WINDOW]
    for prefix in _ERROR_PREFIXES:
        opening = opening.removeprefix(prefix)
    for phrase, (outcome, error_type) in _ERRORS.items():
        if opening.startswith(phrase):
            return EndStatus(outcome, error_type, error)
    return EndStatus(Outcome.ERROR, "invalid_input" if _INVALID_ARGUMENTS in opening else "tool_error", error)


def _status_of_command(state: ToolState) -> EndStatus:
    output = text_of(state.output)
    ending = output[-_OUTPUT_WINDOW:]
    if any(note in ending for note in _ABORT_NOTES):
        return EndStatus(Outcome.INTERRUPTED, "interrupted")
    if any(note in ending for note in _TIMEOUT_NOTES):
        return EndStatus(Outcome.ERROR, "timeout", output)
    if (code := exit_code(state)) is not None:
        return EndStatus(Outcome.ERROR, error_type_of(code), f"Exit code {code}\n{output}")
    if state.metadata.exit is msgspec.UNSET:
        return SUCCESS  # No exit code is kept of a command that the user typed.
    return EndStatus(Outcome.ERROR, "killed", output)
