"""The guard is the one place where a fault in tracing is kept from the program being traced."""

import logging
from collections.abc import Callable

from otel_bridge.faults.description import describe_fault
from otel_bridge.faults.rate_limit import RateLimit
from otel_bridge.faults.signals import reraise_if_from_signal

_log = logging.getLogger("otel_bridge")

# Each listener is given every fault that was swallowed, so that a test suite can fail on them.
listeners: list[Callable[[Exception], None]] = []


class Guard:
    """`with guard:` swallows an Exception and logs it, once a minute at most. Put none of the host's code inside.

    Make one for each task, at module level: `Guard("ending a span")`. Threads may share it. KeyboardInterrupt,
    SystemExit and cancellation pass through, and so does whatever one of the host's signal handlers raises.
    """

    __slots__ = ("_rate_limit", "_task", "_unreported_count")

    def __init__(self, task: str) -> None:
        self._task = task
        self._rate_limit = RateLimit()
        self._unreported_count = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False

        try:
            reraise_if_from_signal(error)
        except RecursionError:
            return True  # The stack is too full to look at the fault, or to report it.

        try:
            self._report(error)
        except Exception as failure:  # A log handler may be broken.
            reraise_if_from_signal(failure)
        return True

    def _report(self, error: Exception) -> None:
        for listener in listeners:
            listener(error)

        if not self._rate_limit.try_acquire():
            self._unreported_count += 1
            return

        repeats = ""
        if self._unreported_count:
            repeats = f" It also failed {self._unreported_count:,} times since the last message."
            self._unreported_count = 0

        cause = describe_fault(error)
        _log.warning("otel_bridge failed while %s (%s). Only tracing is affected.%s", self._task, cause, repeats)
