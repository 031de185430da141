"""This module tells from an assistant message whether OpenCode stops after it, which is not recorded."""

from typing import NamedTuple

from otel_bridge.assembly.builder import INTERRUPTED, SUCCESS, EndStatus
from otel_bridge.model.span import Outcome
from otel_bridge.sources.opencode.assembly.outcomes import REJECTED, error_status, tool_status
from otel_bridge.sources.opencode.assembly.records import ABSENT, Message, Part
from otel_bridge.sources.opencode.assembly.responses import Step, is_users_own
from otel_bridge.sources.opencode.assembly.tools import TASK_TOOL

# A run that goes on has its next message within 0.1 s. Even a final answer may be followed by a compaction.
USUAL_PAUSE_MS = 1000
# This allows for a long session on a busy machine, where going on is likely.
LONG_PAUSE_MS = 10_000

_GOES_ON = ("tool-calls", "unknown")
_ADVICE = "with the following feedback"


class Ending(NamedTuple):
    """Says how a run has ended, unless another message follows within the pause."""

    status: EndStatus
    pause_ms: int = USUAL_PAUSE_MS


_ANSWERED = Ending(SUCCESS)
_PERHAPS_ANSWERED = Ending(SUCCESS, LONG_PAUSE_MS)


def ending_after(message: Message, last_step: Step) -> Ending | None:
    """Return how the run ends with this complete message, or None if it must go on."""
    if message.error is not None:
        return Ending(error_status(message.error))
    if message.is_summary:
        return _PERHAPS_ANSWERED
    if message.structured != ABSENT:
        return _ANSWERED

    reason = message.finish or (last_step.finish.reason if last_step.finish else "")
    if not last_step.has_calls:
        if reason in _GOES_ON:
            return _PERHAPS_ANSWERED  # Only some versions ask again.
        return _ANSWERED if reason or last_step.finish else None
    if is_users_own(message, last_step):
        return _ending_of_users_call(last_step)
    if last_step.has_failed_call and any(map(_was_refused_without_advice, last_step.output)):
        return Ending(INTERRUPTED)
    # Some providers say `stop` although they ask for tools.
    return None if reason in _GOES_ON else _PERHAPS_ANSWERED


def _was_refused_without_advice(part: Part) -> bool:
    if part.state is None or part.state.status != "error":
        return False
    status = tool_status(part, part.state)
    return status.error_type == REJECTED and _ADVICE not in status.error


def _ending_of_users_call(step: Step) -> Ending | None:
    part = step.output[0]
    if part.state is not None and tool_status(part, part.state).outcome is Outcome.INTERRUPTED:
        return Ending(INTERRUPTED)
    return None if part.tool == TASK_TOOL else _ANSWERED
