"""Keeps a failing disk or a noisy peer from flooding a log or a terminal."""

import time
from collections.abc import Callable

from otel_bridge.model.recent import Recent

_MESSAGES_REMEMBERED = 100  # we have about twenty, but some name what a peer sent


class OnceAMinute:
    """Says each message once a minute at most, and lets no message silence another."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._said: Recent[str, float] = Recent(_MESSAGES_REMEMBERED)

    def __call__(self, message: str) -> None:
        last = self._said.get(message)
        now = time.monotonic()
        if last is None or now - last >= 60:
            self._said[message] = now
            self._say(message)
