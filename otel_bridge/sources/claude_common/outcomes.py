"""This module tells how a tool call ended from the error text that Claude Code gave to the model."""

import re

from otel_bridge.assembly.builder import EndStatus
from otel_bridge.assembly.hook_quotes import without_wrapping
from otel_bridge.assembly.shell_commands import error_type_of
from otel_bridge.model.span import Outcome
from otel_bridge.sources.claude_common.messages import content_text

ERROR_TAG = "<tool_use_error>"
_CLOSING_TAG = "</tool_use_error>"
_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (\d{1,9})\b")

# Claude Code's own words stand at the start. Further on, the same words would be a tool's output.
_PHRASE_WINDOW = 60
_PHRASES = {
    "[Request interrupted": (Outcome.INTERRUPTED, "interrupted"),
    "Interrupted by user": (Outcome.INTERRUPTED, "interrupted"),
    "The user doesn't want to": (Outcome.DENIED, "rejected"),
    "InputValidationError": (Outcome.ERROR, "invalid_input"),
    "No such tool available": (Outcome.ERROR, "unknown_tool"),
    "Permission to use ": (Outcome.DENIED, "permission_denied"),
    "Claude requested permissions": (Outcome.DENIED, "permission_denied"),
    "PreToolUse:": (Outcome.DENIED, "blocked_by_hook"),
    "operation blocked by hook": (Outcome.DENIED, "blocked_by_hook"),
}


def error_text(content: object) -> str:
    """Return the text of a failed call's result, without the tags around it or our part of a hook's command."""
    return without_wrapping(content_text(content).removeprefix(ERROR_TAG).removesuffix(_CLOSING_TAG))


def status_from_error(error: str) -> EndStatus:
    """Tell from its `error_text` how a failed call ended."""
    code = exit_code(error)
    if code is not None:
        return EndStatus(Outcome.ERROR, error_type_of(code), error)
    if phrase := _known_phrase(error):
        outcome, error_type = _PHRASES[phrase]
        return EndStatus(outcome, error_type, error)
    return EndStatus(Outcome.ERROR, "tool_error", error)


def exit_code(error: str) -> int | None:
    """Return the exit code with which the error text of a shell command begins."""
    match = _EXIT_CODE.match(error)
    return int(match[1]) if match else None


def outcome_marker(text: str) -> str:
    """Cut an error text down to Claude Code's own words, from which the same outcome is told.

    The result holds nothing that a user or a tool wrote, so it may be stored at every content level.
    """
    tag = ERROR_TAG if text.startswith(ERROR_TAG) else ""
    error = text.removeprefix(tag)
    match = _EXIT_CODE.match(error)
    return tag + (match[0] if match else _known_phrase(error))


def _known_phrase(error: str) -> str:
    start = error[:_PHRASE_WINDOW]
    for phrase in _PHRASES:
        if phrase in start:
            return phrase
    return ""
