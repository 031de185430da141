"""An answer says what a backend's response, over HTTP or gRPC, means for the spans that were sent."""

import re
from enum import Enum, auto
from typing import NamedTuple

from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import MASK
from otel_bridge.settings.endpoint import Endpoint

_BADGER_LIMIT = re.compile(r"Key with size \d+ exceeded (\d{1,9}) limit")
# gRPC's wording, which gateways pass on under a status of their own, and Tempo's.
_TOO_LARGE = re.compile(r"larger than max|TRACE_TOO_LARGE")
# Shorter values of a header are words such as "true", which a message needs.
_MIN_SECRET_CHARS = 6


class Verdict(Enum):
    """The verdict decides what the sender does next."""

    ACCEPTED = auto()
    UNAVAILABLE = auto()  # The backend may take them later.
    MISCONFIGURED = auto()  # The credentials, the address or the protocol is wrong, so waiting will not help.
    SERVER_ERROR = auto()  # This may be the fault of the server, or of these spans.
    TOO_LARGE = auto()
    REFUSED = auto()  # The backend will never take this request.


class Answer(NamedTuple):
    """This is the result of one request. `rejected` counts the spans that an accepted request lost."""

    verdict: Verdict
    reason: str = ""
    retry_after: float = 0
    rejected: int = 0


def accepted(rejected: int, message: str) -> Answer:
    """Return the answer for a success, which is partial if the backend has rejected spans.

    A message without rejected spans is the protocol's way to warn.
    """
    if rejected <= 0:
        return Answer(Verdict.ACCEPTED, message)
    return Answer(Verdict.ACCEPTED, message or "no reason given", rejected=rejected)


def timed_out(timeout: float) -> Answer:
    return Answer(Verdict.UNAVAILABLE, f"no answer within {timeout:g} s")


def finalize(answer: Answer, endpoint: Endpoint) -> Answer:
    """Correct a verdict that is known to be wrong, and make the reason safe to store and to show."""
    if not answer.reason:
        return answer

    # Jaeger calls itself unavailable for a span that its store can never hold, which would block all behind it.
    too_long = _BADGER_LIMIT.search(answer.reason)
    if too_long and answer.verdict is not Verdict.ACCEPTED:
        return Answer(Verdict.REFUSED, f"an attribute is above Jaeger's limit of {too_long[1]} bytes")
    # Waiting makes no request smaller, though the status may be that of a rate limit.
    if answer.verdict is not Verdict.ACCEPTED and _TOO_LARGE.search(answer.reason):
        answer = Answer(Verdict.TOO_LARGE, answer.reason)
    return answer._replace(reason=_safe_reason(answer.reason, endpoint))


def _safe_reason(text: str, endpoint: Endpoint) -> str:
    """Return one printable line without credentials, which some backends repeat in their errors."""
    query = endpoint.url.partition("?")[2]
    query_values = [pair.partition("=")[2] for pair in query.split("&")]
    for value in (*endpoint.headers.values(), *query_values):
        without_scheme = value.rpartition(" ")[2]
        for secret in (value, without_scheme):
            if len(secret) >= _MIN_SECRET_CHARS:
                text = text.replace(secret, MASK)
    line = ContentPolicy(Level.SUMMARY).line(text)
    return "".join(char if char.isprintable() else " " for char in line)
