"""Work that takes locks or writes to disk is shielded here from the host's signal handlers.

A handler that ran in the middle of such work could wait for a lock that its own thread holds, or raise between a write
and the note of it. Handlers run only on the main thread, so that thread hands the work to a helper and waits. A handler
then interrupts nothing but the wait, and if it has such work of its own, it gets another helper.
"""

import os
import queue
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from otel_bridge.faults.signals import reraise_if_from_signal, suppress_own

Result = TypeVar("Result")

# The wait needs an end, since the interrupted code may hold a lock that the work needs, such as that of a log handler.
# A write that meets a locked outbox twice still takes less.
WAIT_SECONDS = 10.0
# A handler's exception often ends the program. It is held up this long at most, so that a write can finish first.
_GRACE_SECONDS = 0.05

_may_hold_locks = ContextVar("otel_bridge.may_hold_locks", default=False)


class _Task(Generic[Result]):
    """A task is one piece of work, with its outcome."""

    def __init__(self, work: Callable[[], Result], running: threading.Lock) -> None:
        self._work = work
        self._result: Result | None = None
        self._error: BaseException | None = None
        self._is_done = False
        # This is a bare lock, since an Event is not safe from a handler's exception.
        self._running = running
        self._running.acquire()

    def run(self) -> None:
        try:
            self._result = self._work()
        except BaseException as error:
            self._error = error

    def finish(self) -> None:
        self._is_done = True
        self._running.release()

    def wait(self, timeout: float) -> Result | None:
        try:
            self._running.acquire(timeout=timeout)
        except BaseException:
            if not self._is_done:
                self._running.acquire(timeout=_GRACE_SECONDS)
            raise

        if self._error is not None:
            raise self._error
        return self._result


class _Helper:
    """A helper is a thread that does one task at a time. It is among the idle ones in between."""

    def __init__(self) -> None:
        # gevent may replace all three at any time, and they work only with their own kind.
        self._make_lock = threading.Lock
        self._tasks: queue.SimpleQueue[_Task[Any]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="otel-bridge-helper", daemon=True).start()

    def submit(self, work: Callable[[], Result]) -> _Task[Result]:
        task = _Task(work, self._make_lock())
        self._tasks.put(task)
        return task

    def _serve(self) -> None:
        mark_own_thread()
        while True:
            task = self._tasks.get()
            task.run()
            _idle_helpers.append(self)
            task.finish()


_idle_helpers: list[_Helper] = []


def run_shielded(work: Callable[[], Result], timeout: float = WAIT_SECONDS) -> Result | None:
    """Call `work` where no signal handler runs. Return its result, or None if it goes on in the background."""
    if sys.is_finalizing():
        return work()  # No other thread runs any more.

    if _may_hold_locks.get():
        # The garbage collector has run the host's code in the middle of ours, which cannot go on until this returns.
        if helper := _take_helper():
            helper.submit(work)
            return None
    elif threading.get_ident() == threading.main_thread().ident and (helper := _take_helper()):
        return helper.submit(work).wait(timeout)

    token = _may_hold_locks.set(True)
    try:
        return work()
    finally:
        _may_hold_locks.reset(token)


def mark_own_thread() -> None:
    """Say that this thread takes the locks that shielded work needs, so that it must never wait for such work."""
    _may_hold_locks.set(True)


def _take_helper() -> _Helper | None:
    try:
        return _idle_helpers.pop()
    except IndexError as error:
        reraise_if_from_signal(error)

    with suppress_own(RuntimeError):  # No thread can start while the interpreter exits.
        return _Helper()
    return None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_helpers.clear)
