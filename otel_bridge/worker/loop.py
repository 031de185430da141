"""One step of the worker: look at the transcripts, read the spool, store what is finished."""

import logging
import time
import traceback
from contextlib import suppress
from pathlib import Path

from otel_bridge.assembly.assembler import Options
from otel_bridge.delivery.database import OutboxError
from otel_bridge.hook import spool
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Span
from otel_bridge.pipeline.dispatch import Dispatch
from otel_bridge.pipeline.trace_limit import TraceLimit
from otel_bridge.settings.load import Settings
from otel_bridge.sources.claude_code.live.follower import Follower
from otel_bridge.sources.claude_code.live.redaction import redact
from otel_bridge.worker.housekeeping import DAY, clean_up
from otel_bridge.worker.journal import file_stem, open_sessions
from otel_bridge.worker.status import FLUSH_REQUEST, WorkerStatus

# seconds; a finished call is to be at the backend within 2
_BUSY_TICK = 0.1
_QUIET_TICK = 0.5
_BUSY_FOR = 3.0
_LONGEST_PAUSE = 10.0  # between attempts to deliver
_RETRIES_FOR = 3600.0  # seconds without an event, while spans wait. The next hook starts a worker that goes on.
_LONGEST_FLUSH = 12.0  # a wrapped hook's span waits up to 10 s for its place
_NO_FAULT_OF_A_SESSION = (BridgeError, OSError, ImportError)  # the disk, or an upgrade under way
log = logging.getLogger("otel_bridge.worker")


class Worker:
    def __init__(self, settings: Settings, report: WorkerStatus) -> None:
        self.is_stopped = False
        self._state = settings.state
        self._idle_seconds = settings.idle_seconds
        self._options = Options(settings.content, settings.zone, settings.stall_ms, settings.inherit_traceparent)
        self._dispatch = Dispatch(settings, _LONGEST_PAUSE)
        self._report = report
        self._written = ""
        self._followers: dict[str, Follower] = {}
        self._limit = TraceLimit()
        self._unstored: list[Span] = []
        self._active_at = time.monotonic()
        self._flush_seen_at = self._next_clean_up = 0.0
        report.endpoint = settings.endpoint.name

    def __enter__(self) -> "Worker":
        (self._state / "traces").mkdir(exist_ok=True)
        for path in open_sessions(self._state):
            try:
                self._follower(path.stem, "")
            except ImportError:
                raise
            except Exception as error:
                self._give_up(path.stem, error)
        self._dispatch.sender.wake()
        return self

    def __exit__(self, *_: object) -> None:
        self._dispatch.close()

    @property
    def pause(self) -> float:
        return _BUSY_TICK if time.monotonic() < self._active_at + _BUSY_FOR else _QUIET_TICK

    def stop(self) -> None:
        self.is_stopped = True

    def step(self) -> bool:
        """Returns whether to go on."""
        wants_flush = (self._state / FLUSH_REQUEST).exists()
        if time.monotonic() >= self._next_clean_up:
            self._next_clean_up = time.monotonic() + DAY
            clean_up(self._state)
        try:
            self._store([])
            for follower in self._followers.values():
                follower.look()
            self._read_spool()
            for stem in list(self._followers):
                self._work(stem)
            self._report.error = ""
            if wants_flush:
                self._answer_flush()
        except (BridgeError, OSError) as error:  # a full disk, mostly: all stays where it is until that is mended
            if self._report.error != str(error):
                log.error("%s", error)
            self._report.error = str(error)
        self._report.open_sessions = sum(follower.is_open for follower in self._followers.values())
        if (text := repr(self._report)) != self._written:
            self._written = text
            self._report.write(self._state)
        return not self.is_stopped and self._state.is_dir() and self._has_work()

    def _follower(self, stem: str, session_id: str) -> Follower:
        if stem not in self._followers:
            self._followers[stem] = Follower(self._state, stem, session_id, self._options)
        return self._followers[stem]

    def _read_spool(self) -> None:
        report = self._report
        for path in spool.waiting(self._state):
            self._active_at = time.monotonic()
            try:
                record = redact(spool.read_spooled(_read(path)), self._dispatch.policy)
                session_id = record["payload"]["session_id"]
                self._follower(file_stem(session_id), session_id).add(record)
            except _NO_FAULT_OF_A_SESSION:
                raise
            except Exception as error:  # one event must not stop every worker that comes to it
                self._count_ignored(str(error) if isinstance(error, spool.NoEvent) else "damaged")
            else:
                report.last_event = record["payload"]["hook_event_name"]
                report.last_event_ns = record["received_ns"]
            path.unlink(missing_ok=True)

    def _work(self, stem: str) -> None:
        follower = self._followers[stem]
        try:
            for _ in follower.work():
                with suppress(OutboxError):  # the rows in hand must still be fed; their spans are kept for later
                    self._empty(follower)
            self._empty(follower)
            is_saved = follower.save()
        except _NO_FAULT_OF_A_SESSION:
            raise
        except Exception as error:
            self._give_up(stem, error)
            return
        self._active_at = max(self._active_at, follower.active_at)
        if (is_saved or not follower.is_open) and time.monotonic() > follower.active_at + self._idle_seconds:
            del self._followers[stem]

    def _empty(self, follower: Follower) -> None:
        batch = follower.out.take()
        spans = self._limit.filter(batch.spans, batch, Location(f"session {follower.id}", 0))
        for finding in batch.findings:
            if finding.costs_data:
                self._report.damaged_rows += 1
                log.warning("%s: %s", finding.location, finding.message)
        self._store(spans)

    def _store(self, spans: list[Span]) -> None:
        self._unstored += spans
        if self._unstored:
            self._dispatch.submit(self._unstored)
            self._unstored = []

    def _give_up(self, stem: str, error: Exception) -> None:
        """A fault of ours in one session must not stop the others. Its next event starts it afresh."""
        log.error("session %s: %s", stem, describe_fault(error))
        self._count_ignored("a fault in otel-bridge stopped a session's tracing; see the log")
        self._followers.pop(stem, None)
        (self._state / "sessions" / f"{stem}.open").unlink(missing_ok=True)

    def _count_ignored(self, reason: str) -> None:
        self._report.ignored_events[reason] = self._report.ignored_events.get(reason, 0) + 1

    def _answer_flush(self) -> None:
        self._active_at = now = time.monotonic()
        self._flush_seen_at = self._flush_seen_at or now
        if all(each.is_settled for each in self._followers.values()) or now > self._flush_seen_at + _LONGEST_FLUSH:
            self._flush_seen_at = 0
            self._dispatch.sender.try_again_now()
            (self._state / FLUSH_REQUEST).unlink(missing_ok=True)

    def _has_work(self) -> bool:
        quiet_for = time.monotonic() - self._active_at
        if self._report.open_sessions or quiet_for < self._idle_seconds:
            return True
        try:
            return quiet_for < _RETRIES_FOR and bool(self._report.error or self._dispatch.outbox.has_waiting())
        except OutboxError:
            return False


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (PermissionError, FileNotFoundError) as error:  # left by a hook under sudo, say
        raise spool.NoEvent(f"cannot be read: {error.strerror}") from error


def describe_fault(error: Exception) -> str:
    """Without the message, which could quote what was being read."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return f"{type(error).__name__} at " + " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in reversed(frames))
