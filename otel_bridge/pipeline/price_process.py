"""One process loads the price library for a whole command, so that the processes of its pool need not each load it.

The loading takes 0.3 s and 30 MB. It begins while the command is still loading its own modules and planning its jobs.
"""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from otel_bridge.model.prices import LibraryQuery, Schedule, ask_library
from otel_bridge.model.prices.library import is_library_loaded

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.synchronize import Lock

_ANY_QUERY = LibraryQuery("claude-sonnet-4-5")  # The library loads its data only when it is first asked.


class _Channel(NamedTuple):
    """A process holds the lock from its query until it has the answer, since all share one connection."""

    connection: "Connection"
    lock: "Lock"


_channel: _Channel | None = None  # The processes of a pool inherit it when they are forked.


@contextmanager
def price_process() -> Iterator[None]:
    """Run the process during a block, where processes can be forked. Enter it before any thread is started."""
    global _channel
    if sys.platform != "linux" or is_library_loaded():
        yield
        return

    import multiprocessing

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, ours), daemon=True)
    with suppress(OSError, ImportError), theirs:  # Some containers have no semaphores, and so no pool either.
        lock = context.Lock()
        process.start()
        _channel = _Channel(ours, lock)
    try:
        yield
    finally:
        _channel = None
        ours.close()
        if process.pid is not None:
            process.kill()
            process.join()


def ask_shared_library(query: LibraryQuery) -> Schedule:
    """Answer as `ask_library` does, through the process if one is running."""
    if _channel is not None:
        with suppress(EOFError, OSError), _channel.lock:
            _channel.connection.send(query)
            answers: dict[LibraryQuery, Schedule] = {}
            while query not in answers:  # A process that Ctrl-C has interrupted leaves its answer behind.
                answers = _channel.connection.recv()
            return answers[query]
    return ask_library(query)


def _serve(connection: "Connection", other_end: "Connection") -> None:
    """Answer queries until the command has gone. After any failure here, each process asks the library itself."""
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command gets Ctrl-C too, and ends this process.
    gc.disable()  # Nearly all that the library makes while it loads is kept.
    with suppress(Exception):
        ask_library(_ANY_QUERY)
        while True:
            query = connection.recv()
            connection.send({query: ask_library(query)})
