"""The background sender keeps a sender going in a thread, with exponential backoff."""

import os
import random
import threading
import time
from collections.abc import Callable

from otel_bridge.delivery.answers import Answer, Verdict
from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.fork_gate import ForkGate
from otel_bridge.delivery.otlp import MAX_INT64
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.delivery.sender import BUSY, Sender
from otel_bridge.faults.locks import ForkSafeLock
from otel_bridge.settings.endpoint import Endpoint

# All times are in seconds. A command tells of a backend that is down within 15, and so gives up after this long
# without progress.
STALL_TIMEOUT = 8.0
# The pause after a failure doubles from the first to the longest. The longest is the Collector's default.
_FIRST_PAUSE = 0.2
LONGEST_PAUSE = 30.0
# A Retry-After of more than an hour is more likely a mistake than a wish.
_MAX_RETRY_AFTER = 3600.0
# A command waits out Retry-After for this long without progress, which still keeps it within the 15 seconds.
_RETRY_AFTER_BUDGET = 11.0
# A backend that has taken spans is only slowing us down, and rate limits mostly count by the minute.
_RETRY_AFTER_BUDGET_ONCE_DELIVERED = 65.0
# Nobody notices this delay at the end of a command.
_POLL_INTERVAL = 0.02
# The children of multiprocessing end without a flush, so a process that has forked looks this often for what they left.
_ORPHAN_INTERVAL = 1.0

_fork_gate = ForkGate()
if hasattr(os, "register_at_fork"):
    # The last to register is the first to run, so an attempt can finish before `database` locks the outbox.
    os.register_at_fork(
        before=_fork_gate.close, after_in_parent=_fork_gate.open_in_parent, after_in_child=_fork_gate.open_in_child
    )


class BackgroundSender:
    """The thread of this sender starts at the first `wake`, and again in a forked child."""

    def __init__(
        self,
        outbox: Outbox,
        endpoint: Endpoint,
        longest_pause: float = LONGEST_PAUSE,
        prepare_thread: Callable[[], None] = lambda: None,
    ) -> None:
        """`prepare_thread` is called in the new thread, before it sends anything."""
        self.problem = ""  # This says why the last attempt failed.
        self._outbox = outbox
        self._endpoint = endpoint
        self._longest_pause = longest_pause
        self._prepare_thread = prepare_thread

        self._thread: threading.Thread | None = None
        self._thread_pid: int | None = None
        self._start_lock = ForkSafeLock()
        self._has_work = threading.Event()
        self._end_pause = threading.Event()
        self._is_stopping = False

        self._pause = _FIRST_PAUSE
        self._last_progress: float | None = None  # This is None while nothing waits.
        self._retry_at = 0.0  # The backend's Retry-After ends at this time.
        self._is_failing_for_long = False

    def wake(self) -> None:
        """Tell the thread that there may be something to send."""
        if self._thread_pid != os.getpid():
            self._start_thread()
        self._has_work.set()

    def is_stuck(self, stall_timeout: float = STALL_TIMEOUT) -> bool:
        """Tell whether nothing has got through for `stall_timeout` seconds, or can get through any time soon."""
        last_progress = self._last_progress
        if last_progress is None or self._thread_pid != os.getpid():
            return False

        now = time.monotonic()
        if not self.problem:
            # A request is under way, and a slow backend has until its timeout.
            return now > last_progress + max(stall_timeout, self._endpoint.timeout + 1)
        if self.problem == BUSY.reason:
            # The other process may be about to finish, and then it is our turn.
            return now > last_progress + max(stall_timeout, STALL_TIMEOUT)
        return self._is_failing_for_long or now > max(last_progress + stall_timeout, self._retry_at + 1)

    def drain(self, timeout: float | None = None, stall_timeout: float = STALL_TIMEOUT, up_to: int = MAX_INT64) -> bool:
        """Wait until nothing waits, delivery is stuck, or `timeout` seconds have passed. Return whether none waits.

        With `up_to`, batches that were added after the one with this id are not waited for.
        """
        started = time.monotonic()
        while self._outbox.has_waiting(up_to):
            is_late = timeout is not None and time.monotonic() - started >= timeout
            if is_late or self.is_stuck(stall_timeout):
                return False
            self.wake()
            if self.problem == BUSY.reason:
                self._end_pause.set()
            time.sleep(_POLL_INTERVAL)
        return True

    def try_again_now(self) -> None:
        """End the pause after a failure, and give delivery a new `stall_timeout`."""
        self._last_progress = None
        self._is_failing_for_long = False
        if self._thread_pid == os.getpid():
            self._end_pause.set()
        self.wake()

    def stop(self, timeout: float = 0.5) -> None:
        """End the thread, and wait up to `timeout` seconds for a request that is under way."""
        self._is_stopping = True
        self._has_work.set()
        self._end_pause.set()
        if self._thread is not None and self._thread_pid == os.getpid():
            self._thread.join(timeout)

    def _start_thread(self) -> None:
        with self._start_lock.current:
            if self._thread_pid == os.getpid():
                return
            # After a fork, the parent's events may be locked for ever.
            self._has_work = threading.Event()
            self._end_pause = threading.Event()
            self._is_stopping = False
            self._note_progress()  # The parent's failures are not this process's.
            self._last_progress = None
            self._thread = threading.Thread(target=self._run, name="otel-bridge-sender", daemon=True)
            self._thread.start()
            self._thread_pid = os.getpid()

    def _run(self) -> None:
        self._prepare_thread()
        sender = Sender(self._outbox, self._endpoint, self._note_progress)
        finished_spans = None
        while not self._is_stopping:
            self._has_work.clear()
            if not self._may_have_waiting():
                self._wait_for_work()
                continue

            self._last_progress = self._last_progress or time.monotonic()
            self._end_pause.clear()  # This is the attempt that `try_again_now` asked for.
            with _fork_gate.attempt(sender):
                problem = sender.step()
            if problem is BUSY:
                # Another process is sending. Its progress counts as ours, and its lock is no reason for a long pause.
                self._pause = _FIRST_PAUSE
                finished_before = finished_spans
                finished_spans = self._count_finished_spans()
                if finished_spans != finished_before:
                    problem = None
                    time.sleep(_POLL_INTERVAL)

            if problem is None:
                self._note_progress()
                self._last_progress = None
            else:
                self._back_off(problem, sender.has_delivered)
        with _fork_gate.attempt(sender):
            sender.close()

    def _wait_for_work(self) -> None:
        self.problem = ""
        self._last_progress = None
        while not self._is_stopping:
            if self._has_work.wait(_ORPHAN_INTERVAL) or _fork_gate.has_forked:
                return

    def _back_off(self, problem: Answer, has_delivered: bool) -> None:
        now = time.monotonic()
        retry_after = min(problem.retry_after, _MAX_RETRY_AFTER)
        self._retry_at = now + retry_after if retry_after else 0

        budget = _RETRY_AFTER_BUDGET_ONCE_DELIVERED if has_delivered else _RETRY_AFTER_BUDGET
        is_over_budget = self._retry_at > (self._last_progress or now) + budget
        self._is_failing_for_long = is_over_budget or problem.verdict is Verdict.MISCONFIGURED
        self.problem = problem.reason

        if not self._is_stopping:
            # The jitter keeps many machines from returning to a backend at the same moment.
            self._end_pause.wait(max(self._pause * random.uniform(0.8, 1.2), retry_after))
        self._pause = min(self._pause * 2, self._longest_pause)

    def _note_progress(self) -> None:
        self.problem = ""
        self._last_progress = time.monotonic()
        self._is_failing_for_long = False
        self._pause = _FIRST_PAUSE

    def _may_have_waiting(self) -> bool:
        try:
            return self._outbox.has_waiting()
        except OutboxError:
            return True  # The sender will meet the same error, and report it.

    def _count_finished_spans(self) -> int | None:
        try:
            balance = self._outbox.balance()
        except OutboxError:
            return None
        return balance.added - balance.waiting
