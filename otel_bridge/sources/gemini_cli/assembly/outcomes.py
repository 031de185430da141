"""This module tells how a tool call really ended. The CLI stores a failed command or subagent as a success."""

import re
from typing import Any

import msgspec

from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, EndStatus
from otel_bridge.assembly.lenient_json import load
from otel_bridge.assembly.shell_commands import error_type_of
from otel_bridge.model.span import Outcome
from otel_bridge.sources.gemini_cli.assembly.records import ToolCall, output_of, text_of
from otel_bridge.sources.gemini_cli.assembly.tools import SHELL, may_spawn

REJECTED = "rejected"
STOPPED_BY_HOOK = "stopped_by_hook"
# A call that fails in one of these ways has asked nobody.
NEVER_ASKED = ("permission_denied", "blocked_by_hook", "invalid_input", "unknown_tool")

_ERRORS = (
    (re.compile(r"Tool execution denied by policy"), Outcome.DENIED, "permission_denied"),
    (re.compile(r'Tool execution for ".*" (?:denied by policy|requires user)'), Outcome.DENIED, "permission_denied"),
    (re.compile(r"Tool execution blocked:"), Outcome.DENIED, "blocked_by_hook"),
    (re.compile(r"Agent execution stopped by hook"), Outcome.DENIED, STOPPED_BY_HOOK),
    (re.compile(r'Tool ".*" not found'), Outcome.ERROR, "unknown_tool"),
    (re.compile(r"params(?:/\S+)? must "), Outcome.ERROR, "invalid_input"),
)
_REFUSALS = ("User denied execution", "User did not allow tool call")

_WRAPPER_START = "<untrusted_context>\n"
_WRAPPER_END = "\n</untrusted_context>"
_PROCESS_GROUP = "\nProcess Group PGID: "  # Its number differs in each run, which would hide a repeated result.
_TRAILER_CHARS = 300  # The CLI's own lines after a command's output are shorter than this.
_TRAILER = re.compile(
    r"""
    \n
    (?: (?P<line>Exit\ Code:\ (?P<code>-?\d{1,10}|\(none\))) (?:\nSignal:\ (?P<also_signal>\S+))?
      | Signal:\ (?P<signal>\d+|SIG\w+)
    )
    (?: \nBackground\ PIDs:\ .* )? \Z
    """,
    re.VERBOSE,
)
_TIMED_OUT = "Command was automatically cancelled"
_CANCELLED = "Command was cancelled by user"
_SUBAGENT_END = re.compile(r"Subagent '[^'\n]*' (?:failed\.|finished\.\nTermination Reason: (\w+))")


class CallResult(msgspec.Struct, gc=False):
    """This says how a call ended, and what the model was told."""

    status: EndStatus
    value: Any = None
    exit_code: int | None = None


def result_of(call: ToolCall) -> CallResult:
    """Read the result of a call."""
    if not call.has_ended:
        return CallResult(UNFINISHED)
    told = output_of(call.id, call.result)
    error = told.error if told else None
    if call.status == "cancelled":
        return CallResult(_status_of_cancelled(error or ""), error)
    if call.status == "error" or error:
        return CallResult(_status_of_error(error or _display_text(call)), error)
    if told is None:
        return CallResult(SUCCESS, text_of(call.result) or None)

    if call.name == SHELL or may_spawn(call.name):
        output = load(told.output)
        if isinstance(output, str):
            return _result_of_command(call, output) if call.name == SHELL else _result_of_subagent(output)
    return CallResult(SUCCESS, told.output)


def _status_of_cancelled(error: str) -> EndStatus:
    if any(refusal in error for refusal in _REFUSALS):
        return EndStatus(Outcome.DENIED, REJECTED, error)
    return EndStatus(Outcome.INTERRUPTED, "interrupted", error)


def _status_of_error(error: str) -> EndStatus:
    for pattern, outcome, error_type in _ERRORS:
        if pattern.match(error):
            return EndStatus(outcome, error_type, error)
    return EndStatus(Outcome.ERROR, "tool_error", error)


def _result_of_command(call: ToolCall, output: str) -> CallResult:
    output = output.removeprefix(_WRAPPER_START)
    group_at = output.rfind(_PROCESS_GROUP)
    output = output[:group_at] if group_at >= 0 else output.removesuffix(_WRAPPER_END)
    if output.startswith(_TIMED_OUT):
        return CallResult(EndStatus(Outcome.ERROR, "timeout", output), output)
    if output.startswith(_CANCELLED):
        return CallResult(EndStatus(Outcome.INTERRUPTED, "interrupted", output), output)

    trailer = _TRAILER.search(output, max(len(output) - _TRAILER_CHARS, 0))
    if trailer is None or _is_commands_own(trailer["line"], output, call):
        return CallResult(SUCCESS, output)
    if (trailer["signal"] or trailer["also_signal"] or "(none)") not in ("(none)", "0"):
        return CallResult(EndStatus(Outcome.ERROR, "killed", output), output)
    if trailer["code"] in (None, "0", "(none)"):
        return CallResult(SUCCESS, output)
    code = int(trailer["code"])
    error = f"Exit code {code}\n{output[: trailer.start()].removeprefix('Output: ')}"
    return CallResult(EndStatus(Outcome.ERROR, error_type_of(code), error), output, code)


def _is_commands_own(line: str | None, output: str, call: ToolCall) -> bool:
    """Say whether the command printed this line itself, as `echo "Exit Code: $?"` does. The user then saw it too."""
    if line is None:
        return False
    shown = bytes(call.result_display)
    times_shown = shown.count(line.encode())
    if not times_shown:
        return False
    is_debug_mode = _PROCESS_GROUP.strip().encode() in shown  # It shows the user all that the model is told.
    return not is_debug_mode and times_shown >= output.count(line)


def _result_of_subagent(output: str) -> CallResult:
    match = _SUBAGENT_END.match(output)
    if match is None or match[1] == "GOAL":
        return CallResult(SUCCESS, output)
    if match[1] == "ABORTED":
        return CallResult(EndStatus(Outcome.INTERRUPTED, "interrupted", output), output)
    reason = match[1].lower() if match[1] in ("TIMEOUT", "MAX_TURNS") else "agent_error"
    return CallResult(EndStatus(Outcome.ERROR, reason, output), output)


def _display_text(call: ToolCall) -> str:
    shown = load(call.result_display)
    return shown if isinstance(shown, str) else ""
