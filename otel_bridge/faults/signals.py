"""An exception that the host's signal handler raises is the host's own, wherever it surfaces.

Python runs a handler on the main thread, between any two instructions. A time limit that is set with SIGALRM can
therefore raise in the middle of our code, and whatever swallows our faults has to let it through.
"""

import inspect
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from traceback import walk_tb
from types import FrameType

# The code behind these loggers catches every Exception around a span's processors, and logs it.
_SDK_LOGGERS = ("opentelemetry.context", "opentelemetry.sdk.trace", "opentelemetry.sdk.trace.export")


def reraise_if_from_signal(error: BaseException | None) -> None:
    """Raise what a signal handler raised, if `error` is such an exception or was raised from one."""
    seen = set()
    while error is not None and id(error) not in seen:
        if _comes_from_handler(error):
            raise error
        seen.add(id(error))
        error = error.__cause__


@contextmanager
def suppress_own(*error_types: type[Exception]) -> Iterator[None]:
    """Work like `contextlib.suppress`, except for a signal handler's exception. A TimeoutError is an OSError too."""
    try:
        yield
    except error_types as error:
        reraise_if_from_signal(error)


def let_signals_through_the_sdk() -> None:
    """Have the OpenTelemetry SDK raise a signal handler's exception, where it would log it and go on."""
    for name in _SDK_LOGGERS:
        logging.getLogger(name).addFilter(_reraise_logged_exception)


def _reraise_logged_exception(record: logging.LogRecord) -> bool:
    if record.exc_info:
        reraise_if_from_signal(record.exc_info[1])
    return True


def _comes_from_handler(error: BaseException) -> bool:
    try:
        frames = [frame for frame, _ in walk_tb(error.__traceback__)]
        # Each test covers what the other misses: a handler may uninstall itself, or delete its arguments.
        return any(_was_given(inner, outer) or _is_installed(inner) for outer, inner in pairwise(frames))
    except RecursionError:
        return False  # The stack is full, which is the very fault that is being looked at.


def _was_given(frame: FrameType, interrupted: FrameType) -> bool:
    """Tell whether a function has the frame before it as an argument, which is how Python calls a handler."""
    names, rest_name, _, values = inspect.getargvalues(frame)
    arguments = [values.get(name) for name in names]
    rest = values.get(rest_name or "")
    if type(rest) is tuple:
        arguments += rest
    return any(argument is interrupted for argument in arguments)


def _is_installed(frame: FrameType) -> bool:
    for number in signal.valid_signals():
        handler = signal.getsignal(number)
        function = getattr(handler, "func", handler)  # It may be a partial.
        if getattr(function, "__code__", None) is frame.f_code:
            return True
    return False
