"""These helpers make a signal arrive at a chosen place, with a handler that raises as a time limit does."""

import signal
from contextlib import contextmanager

# pytest-timeout uses SIGALRM.
SIGNAL = signal.SIGUSR1


class TimeLimit(TimeoutError):
    """This is an OSError too, as the exception of most time limits is."""


def raise_time_limit(number, frame):
    raise TimeLimit


@contextmanager
def handling(handler=raise_time_limit):
    previous = signal.signal(SIGNAL, handler)
    try:
        yield
    finally:
        signal.signal(SIGNAL, previous)


def interrupt(*_, **__):
    """Have the handler run now. This can stand in for any function."""
    signal.raise_signal(SIGNAL)
