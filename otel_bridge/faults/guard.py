"""The one place where a fault in tracing is kept from the program being traced."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType

from otel_bridge.model.errors import BridgeError

_QUIET_SECONDS = 60
_log = logging.getLogger("otel_bridge")

# Each is given every fault that was swallowed, so that a test suite can fail on them.
listeners: list[Callable[[Exception], None]] = []


class Guard:
    """`with guard:` swallows an Exception and logs it, once a minute at most. Put none of the host's code inside.

    Make one per task, at module level: `Guard("ending a span")`. Threads may share it. KeyboardInterrupt, SystemExit
    and cancellation pass through.
    """

    __slots__ = ("_quiet_until", "_task", "_unreported")

    def __init__(self, task: str) -> None:
        self._task = task
        self._quiet_until = float("-inf")
        self._unreported = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        with suppress(Exception):  # the stack may be full, or a log handler broken
            self._report(error, traceback)
        return True

    def _report(self, error: Exception, traceback: TracebackType | None) -> None:
        for listener in listeners:
            listener(error)
        now = time.monotonic()
        if now < self._quiet_until:
            self._unreported += 1
            return
        more = f" It also failed {self._unreported:,} times since the last message." if self._unreported else ""
        self._quiet_until = now + _QUIET_SECONDS
        self._unreported = 0
        cause = _cause(error, traceback)
        _log.warning("otel_bridge failed while %s (%s). Only tracing is affected.%s", self._task, cause, more)


def _cause(error: Exception, traceback: TracebackType | None) -> str:
    """Only our own errors are quoted. The message of any other may repeat users' text."""
    if isinstance(error, BridgeError):
        return str(error)
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None:
        return type(error).__name__
    return f"{type(error).__name__} at {os.path.basename(traceback.tb_frame.f_code.co_filename)}:{traceback.tb_lineno}"
