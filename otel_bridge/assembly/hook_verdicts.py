"""This module tells what one of the user's own hooks decided, and what its span says about that.

The agents that have command hooks share one convention: exit status 2 blocks, and JSON on stdout can give a decision.
"""

from otel_bridge.assembly.builder import SUCCESS, EndStatus
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Outcome

REFUSALS = ("block", "deny", "stop")  # By these, a hook keeps the agent from doing what it was about to do.

_BLOCKING_STATUS = 2
_DECISIONS = ("allow", "ask", "block", "defer", "deny")


def verdict_of(status: int, output: bytes) -> tuple[str, str]:
    """Return what the hook decided and why, from its exit status or the JSON that it printed."""
    if status == _BLOCKING_STATUS:
        return "block", ""
    if status:
        return "error", ""
    answer = load(output)
    if not isinstance(answer, dict):
        return "none", ""
    if answer.get("continue") is False:
        return "stop", text(answer, "stopReason")

    specific = mapping(answer, "hookSpecificOutput")
    permission = mapping(specific, "decision")
    candidates = (
        (text(specific, "permissionDecision"), text(specific, "permissionDecisionReason")),
        (text(permission, "behavior"), text(permission, "message")),
        (text(answer, "decision").replace("approve", "allow"), text(answer, "reason")),
    )
    for verdict, reason in candidates:
        if verdict in _DECISIONS:
            return verdict, reason
    return "none", ""


def hook_status(verdict: str) -> EndStatus:
    """Return how the span of a hook with this verdict ends."""
    if verdict in REFUSALS:
        return EndStatus(Outcome.DENIED)
    if verdict == "error":
        return EndStatus(Outcome.ERROR, "hook_error")
    return SUCCESS


def hook_attributes(event_name: str, verdict: str, exit_code: int | None) -> Attributes:
    """Return the attributes that only the span of a hook has."""
    attributes: Attributes = {names.HOOK_EVENT: event_name, names.HOOK_VERDICT: verdict}
    if exit_code is not None:
        attributes[names.EXIT_CODE] = exit_code
    return attributes
