"""These limits keep a failing disk or a noisy peer from flooding a log or a terminal."""

import time
from collections.abc import Callable

from otel_bridge.model.recent import Recent

# A lasting fault stays in view at this rate, and a day of it is under 1,500 lines.
_INTERVAL_SECONDS = 60
# We have about twenty messages, but some of them name what a peer sent.
_MESSAGES_REMEMBERED = 100


class RateLimit:
    """A rate limit lets one message through once a minute at most."""

    __slots__ = ("_quiet_until",)

    def __init__(self) -> None:
        self._quiet_until = float("-inf")

    def try_acquire(self) -> bool:
        """Return whether the message may be written. If it may, a quiet minute begins."""
        now = time.monotonic()
        if now < self._quiet_until:
            return False

        self._quiet_until = now + _INTERVAL_SECONDS
        return True


class OnceAMinute:
    """This wraps a function that writes messages. Each distinct message has a rate limit of its own."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._limits: Recent[str, RateLimit] = Recent(_MESSAGES_REMEMBERED)

    def __call__(self, message: str) -> None:
        limit = self._limits.get(message) or RateLimit()
        if limit.try_acquire():
            self._limits[message] = limit
            self._say(message)
