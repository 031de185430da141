"""Reads a yes or a no out of a person's answer. The protocol leaves the form of an answer to the application."""

from typing import Any

from otel_bridge.assembly.json_values import parse_if_json

_YES_WORDS = frozenset(
    {
        "accept",
        "accepted",
        "allow",
        "approve",
        "approved",
        "confirm",
        "confirmed",
        "granted",
        "ok",
        "true",
        "y",
        "yes",
    }
)
_NO_WORDS = frozenset({"decline", "declined", "denied", "deny", "false", "n", "no", "reject", "rejected"})
# These fields of an object are tried in this order. The last four usually wrap the answer itself.
ANSWER_FIELDS = (
    "approved",
    "accepted",
    "granted",
    "confirmed",
    "approve",
    "decision",
    "decisions",
    "action",
    "type",
    "response",
    "payload",
    "value",
    "answer",
)
# The deepest answer that is known is `{"response": {"decisions": [{"type": "approve"}]}}`.
_MAX_DEPTH = 4


def read_approval(answer: Any, depth: int = 0) -> bool | None:
    """Return True for a yes, False for a no, and None for an answer that is neither.

    An interrupt's status is of no use here, since `resolved` says only that somebody answered.
    """
    answer = parse_if_json(answer)
    if type(answer) is bool:
        return answer
    if type(answer) is str:
        return _read_word(answer)
    if depth >= _MAX_DEPTH:
        return None
    if type(answer) is list:
        # Several decisions count only if they all agree.
        approvals = {read_approval(item, depth + 1) for item in answer}
        return approvals.pop() if len(approvals) == 1 else None
    if type(answer) is dict:
        for key in ANSWER_FIELDS:
            approval = read_approval(answer.get(key), depth + 1)
            if approval is not None:
                return approval
    return None


def _read_word(answer: str) -> bool | None:
    word = answer.strip(' ".!\n').lower()
    if word in _YES_WORDS:
        return True
    if word in _NO_WORDS:
        return False
    return None
