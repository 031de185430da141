"""Keeps a sender going in the background, with backoff."""

import os
import random
import threading
import time
from collections.abc import Callable

from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.settings.endpoint import Endpoint

STALL_TIMEOUT = 8.0  # seconds without progress after which a command says that the backend is down
_FIRST_PAUSE = 0.2
LONGEST_PAUSE = 30.0
_LONGEST_RETRY_AFTER = 3600.0
# How long without progress a command heeds Retry-After. The first keeps the promise to tell of a backend that is down
# within 15 s. One that has taken spans is only slowing us down, and rate limits mostly count by the minute.
_INVITED_WAIT = 11.0
_INVITED_WAIT_ONCE_IT_WORKS = 65.0
_TICK = 0.02


class BackgroundSender:
    """Its thread starts at the first `wake`, and again in a forked child. It calls `prepare_thread` first."""

    def __init__(
        self,
        outbox: Outbox,
        endpoint: Endpoint,
        longest_pause: float = LONGEST_PAUSE,
        prepare_thread: Callable[[], None] = lambda: None,
    ) -> None:
        self.problem = ""  # why the last attempt failed
        self._outbox = outbox
        self._endpoint = endpoint
        self._longest_pause = longest_pause
        self._prepare_thread = prepare_thread
        self._pid = 0
        self._starting = threading.Lock()
        self._work = threading.Event()
        self._hurry = threading.Event()
        self._stopping = False
        self._thread: threading.Thread | None = None
        self._stuck_since: float | None = None
        self._invited_until = 0.0
        self._pause = _FIRST_PAUSE
        self._is_hopeless = False

    def wake(self) -> None:
        """There may be something to send."""
        if self._pid != os.getpid():
            with self._starting:
                if self._pid != os.getpid():
                    self._work = threading.Event()
                    self._hurry = threading.Event()
                    self._stopping = False
                    self._thread = threading.Thread(target=self._run, name="otel-bridge-courier", daemon=True)
                    self._thread.start()
                    self._pid = os.getpid()
        self._work.set()

    def is_stuck(self, stall_timeout: float = STALL_TIMEOUT) -> bool:
        """Whether nothing has got through for `patience` seconds, or cannot any time soon."""
        since = self._stuck_since
        now = time.monotonic()
        if since is None:
            return False
        if not self.problem:  # a slow backend has until its timeout
            return now > since + max(stall_timeout, self._endpoint.timeout + 1)
        return self._is_hopeless or now > max(since + stall_timeout, self._invited_until + 1)

    def drain(self, timeout: float | None = None, stall_timeout: float = STALL_TIMEOUT) -> bool:
        """Wait until nothing waits, delivery is stuck, or `timeout` seconds have passed. Returns whether none waits."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while self._outbox.has_waiting():
            if self.is_stuck(stall_timeout) or (deadline is not None and time.monotonic() >= deadline):
                return False
            self.wake()
            time.sleep(_TICK)
        return True

    def try_again_now(self) -> None:
        self._stuck_since = None
        self._is_hopeless = False
        if self._pid == os.getpid():
            self._hurry.set()
        self.wake()

    def stop(self, timeout: float = 0.5) -> None:
        self._stopping = True
        self._work.set()
        self._hurry.set()
        if self._thread is not None and self._pid == os.getpid():
            self._thread.join(timeout)

    def _run(self) -> None:
        from otel_bridge.delivery.sender import BUSY, Sender
        from otel_bridge.delivery.transport import Verdict

        self._prepare_thread()
        sender = Sender(self._outbox, self._endpoint, self._note_progress)
        settled = -1
        while not self._stopping:
            self._work.clear()
            if not self._has_waiting():
                self.problem = ""
                self._stuck_since = None
                if not self._stopping:
                    self._work.wait()
                continue
            self._stuck_since = self._stuck_since or time.monotonic()
            self._hurry.clear()  # this is the attempt that was asked for
            problem = sender.step()
            if problem is BUSY and (now_settled := self._settled()) != settled:
                # the other process is getting somewhere
                settled = now_settled
                problem = None
                time.sleep(_TICK)
            if problem is None:
                self._note_progress()
                self._stuck_since = None
                continue
            now = time.monotonic()
            retry_after = min(problem.retry_after, _LONGEST_RETRY_AFTER)
            limit = _INVITED_WAIT_ONCE_IT_WORKS if sender.has_delivered else _INVITED_WAIT
            asks_too_much = retry_after > 0 and now + retry_after > (self._stuck_since or now) + limit
            self._invited_until = now + retry_after if retry_after else 0
            self._is_hopeless = asks_too_much or problem.verdict is Verdict.MISDIRECTED
            self.problem = problem.reason
            if not self._stopping:
                self._hurry.wait(max(self._pause * random.uniform(0.8, 1.2), retry_after))
            self._pause = _FIRST_PAUSE if problem is BUSY else min(self._pause * 2, self._longest_pause)
        sender.close()

    def _note_progress(self) -> None:
        self.problem = ""
        self._stuck_since = time.monotonic()
        self._is_hopeless = False
        self._pause = _FIRST_PAUSE

    def _has_waiting(self) -> bool:
        try:
            return self._outbox.has_waiting()
        except OutboxError:
            return True  # the sender will meet the same error, and report it

    def _settled(self) -> int:
        try:
            balance = self._outbox.balance()
        except OutboxError:
            return -1
        return balance.added - balance.waiting
