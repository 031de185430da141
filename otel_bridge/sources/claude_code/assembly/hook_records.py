"""This module reads the runs of the user's hooks from the rows in which Claude Code records them."""

import re

import msgspec

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_verdicts import verdict_of
from otel_bridge.model.span import Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.claude_code.assembly.rows import Attachment, load_object, load_text

_LONGEST_MS = 1e9  # A hook that took more than these 11 days is damage.
_EVENT = re.compile(r"[A-Z][A-Za-z]{1,40}")
_COMMAND_AND_REASON = re.compile(r"\[(.+?)\]: (.*)", re.DOTALL)


class RecordedRun(msgspec.Struct):
    """This is one run of a hook. Until its start is known, it starts at its end and its timing is unknown."""

    span_id: bytes
    event: str
    command: str  # This may also be the hook's status message, its prompt or its URL, or be empty.
    start_ns: int
    end_ns: int
    timing: Timing = Timing.UNKNOWN
    call_id: str = ""
    verdict: str = "none"
    reason: str = ""
    exit_code: int | None = None
    was_cancelled: bool = False
    is_guess: bool = False

    def infer_start(self, start_ns: int) -> None:
        self.start_ns = min(start_ns, self.end_ns)
        self.timing = Timing.INFERRED


def read_attachment(attachment: Attachment, span_id: bytes, time_ns: int) -> RecordedRun:
    """Read the attachment that Claude Code writes when a hook has ended."""
    command = attachment.command if isinstance(attachment.command, str) else ""
    run = RecordedRun(span_id, event_name(attachment.hook_event), command, time_ns, time_ns)
    if type(attachment.exit_code) is int and abs(attachment.exit_code) < 2**32:
        run.exit_code = attachment.exit_code
    duration = duration_ns(attachment.duration_ms)
    if duration is not None:
        run.start_ns -= duration
        run.timing = Timing.MEASURED

    if attachment.type == "hook_success":
        run.verdict, run.reason = verdict_of(0, load_text(attachment.stdout).encode(errors="replace"))
    elif attachment.type == "hook_blocking_error":
        error = load_object(attachment.blocking_error)
        named_command, run.reason = split_refusal(text(error, "blockingError"))
        run.command = text(error, "command") or command or named_command
        run.verdict = "block"
    elif attachment.type == "hook_cancelled" and not attachment.timed_out:
        run.was_cancelled = True
    else:
        run.verdict = "error"
        run.reason = "The hook timed out." if attachment.timed_out else load_text(attachment.stderr)
    return run


def split_refusal(message: str) -> tuple[str, str]:
    """Split `[command]: reason`. The command is empty for a hook that gave its reason as JSON."""
    match = _COMMAND_AND_REASON.fullmatch(message)
    return (match[1], match[2].strip()) if match else ("", message.strip())


def event_name(value: object) -> str:
    """Return the name of a hook event, or nothing if the value is none."""
    return value if isinstance(value, str) and _EVENT.fullmatch(value) else ""


def duration_ns(milliseconds: object) -> int | None:
    """Return a recorded duration, or None if there is none or it is damaged."""
    if isinstance(milliseconds, int | float) and 0 <= milliseconds < _LONGEST_MS:
        return int(milliseconds * MILLISECOND)
    return None
