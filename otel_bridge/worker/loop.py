"""This is one step of the worker: look at the histories, read the spool, and store what is finished."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from otel_bridge.archive.sink import LiveArchive
from otel_bridge.assembly.assembler import Record
from otel_bridge.delivery.database import OutboxError
from otel_bridge.extension.live import Live, UnusableEvent
from otel_bridge.faults.description import describe_fault
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.hook import spool
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.settings.load import Settings
from otel_bridge.worker.attribution import attribute_event, live_of
from otel_bridge.worker.destinations import OpenDestinations
from otel_bridge.worker.housekeeping import DAY, clean_up
from otel_bridge.worker.journal import SessionJournal, SessionKey, open_sessions
from otel_bridge.worker.origins import Origin, delete_idle_origins, delete_origin, read_origin, write_origin
from otel_bridge.worker.routes import SessionRoutes
from otel_bridge.worker.session import LiveSession
from otel_bridge.worker.status import FLUSH_REQUEST, WorkerStatus, running_runs

# The times are in seconds. The first three are chosen so that a finished call is at the backend within two.
_BUSY_PAUSE = 0.1
_QUIET_PAUSE = 0.5
_BUSY_FOR = 3.0
_RETRIES_FOR = 3600.0  # without an event, while spans wait; the next hook starts a worker that goes on
_LONGEST_FLUSH = 12.0  # a wrapped hook's span waits up to 10 s for its parent

# These come from the disk or from an upgrade under way, so they are no reason to give up an event or a session.
_TRANSIENT_ERRORS = (BridgeError, OSError, ImportError)

log = logging.getLogger(__name__)


class _Followed(NamedTuple):
    """Joins a session to the origin of its settings, and to the routes that its spans take."""

    session: LiveSession
    origin: Origin
    routes: SessionRoutes


class Worker:
    """Serves all sessions of one state folder. Enter it as a context manager, and call `step` until that says stop."""

    def __init__(self, settings: Settings, status: WorkerStatus, clock: Callable[[], float] = time.monotonic) -> None:
        """`settings` are those at the top of config.toml. Each session resolves its own."""
        self.is_stopped = False
        self._idle_seconds = settings.idle_seconds  # that of the session which was heard from last
        self._settings = settings
        self._state = settings.state
        self._status = status
        self._clock = clock
        self._destinations = OpenDestinations(settings, OnceAMinute(log.warning))
        self._archive = LiveArchive(settings.state, OnceAMinute(log.warning))
        self._sessions: dict[SessionKey, _Followed] = {}
        self._written_status: WorkerStatus | None = None
        self._active_at = clock()
        self._next_clean_up_at = clock()
        self._flush_requested_at: float | None = None
        status.endpoint = settings.endpoint.name

    def __enter__(self) -> Self:
        (self._state / "traces").mkdir(exist_ok=True)
        delete_idle_origins(self._state)
        for key in open_sessions(self._state):
            try:
                live = live_of(key.agent)
                self._follow(live, key, None, read_origin(self._state, key, live))
            except UnusableEvent as error:
                # The journal stays, for a version that knows its agent.
                log.warning("session %s: %s", key.file_name, error)
            except _TRANSIENT_ERRORS:
                raise
            except Exception as error:
                self._give_up(key, error)
        return self

    def __exit__(self, *_: object) -> None:
        self._destinations.close()
        self._archive.close()
        with suppress(OSError):
            delete_idle_origins(self._state)

    @property
    def pause(self) -> float:
        """Return the seconds to wait before the next step."""
        return _BUSY_PAUSE if self._clock() < self._active_at + _BUSY_FOR else _QUIET_PAUSE

    def stop(self) -> None:
        self.is_stopped = True

    def step(self) -> bool:
        """Do all that can be done now, and return whether to go on."""
        wants_flush = (self._state / FLUSH_REQUEST).exists()
        if self._clock() >= self._next_clean_up_at:
            self._next_clean_up_at = self._clock() + DAY
            clean_up(self._state)
        try:
            self._destinations.store()  # nothing more is read while the last step's spans cannot be stored
            self._for_each_session(self._look)
            self._leave_sessions_to_runs()
            self._read_spool()
            self._for_each_session(self._work)
            self._archive.store()
            self._close_unused_destinations()
            self._status.error = ""
            if wants_flush:
                self._answer_flush()
        except (BridgeError, OSError) as error:
            # This is mostly a full disk. Everything stays where it is until there is room.
            if self._status.error != str(error):
                log.error("%s", error)
            self._status.error = str(error)
        self._write_status()
        return not self.is_stopped and self._state.is_dir() and self._has_work()

    def _follow(self, live: Live, key: SessionKey, session_id: str | None, origin: Origin) -> None:
        """Resolve a session's settings, and take it up from its journal."""
        routes = SessionRoutes(origin, self._settings.config, self._state, self._destinations, self._archive)
        options = routes.options()
        policy = routes.policy()
        session = LiveSession(live, self._state, key, session_id, options=options, policy=policy, clock=self._clock)
        self._sessions[key] = _Followed(session, origin, routes)

    def _close_unused_destinations(self) -> None:
        used = [destination for followed in self._sessions.values() for destination in followed.routes.destinations]
        self._destinations.close_unused(used)

    def _for_each_session(self, action: Callable[[SessionKey], None]) -> None:
        for key in list(self._sessions):
            try:
                action(key)
            except _TRANSIENT_ERRORS:
                raise
            except Exception as error:
                self._give_up(key, error)

    def _look(self, key: SessionKey) -> None:
        self._sessions[key].session.look()

    def _leave_sessions_to_runs(self) -> None:
        """Stop following each session that a run has resumed, or both would make spans of its new records."""
        for folder in running_runs(self._state):
            for key in open_sessions(folder):
                self._sessions.pop(key, None)

    def _read_spool(self) -> None:
        for path in spool.waiting(self._state):
            self._active_at = self._clock()
            try:
                self._take(spool.read_spooled(_read(path)))
            except _TRANSIENT_ERRORS:
                raise
            except UnusableEvent as error:
                self._status.count_ignored(str(error))
            except Exception as error:
                # One event must not stop every worker that comes to it.
                log.warning("event %s: %s", path.name, describe_fault(error))
                self._status.count_ignored("damaged")
            path.unlink(missing_ok=True)

    def _take(self, event: Record) -> None:
        live = attribute_event(event)
        session_id, name = live.identify(event["payload"])
        key = SessionKey.of(live.name, session_id)
        origin = self._sessions[key].origin if key in self._sessions else read_origin(self._state, key, live)
        if origin.note(event, event.pop("variables", None), live) or key not in self._sessions:
            # With other settings the session is taken up from its journal, as after a crash.
            self._sessions.pop(key, None)
            write_origin(self._state, key, origin)
            self._follow(live, key, session_id, origin)

        session, _, routes = self._sessions[key]
        session.add(event)
        if routes.problem:
            self._status.count_ignored(f"in its session, {routes.problem}")
        self._idle_seconds = routes.settings.idle_seconds
        self._status.last_agent = live.name
        self._status.last_event = name
        self._status.last_event_ns = event["received_ns"]

    def _work(self, key: SessionKey) -> None:
        session, origin, routes = self._sessions[key]
        for _ in session.work():
            # The records in hand must still be read. The destination keeps their spans for later.
            with suppress(OutboxError):
                self._submit(session, routes)
        self._submit(session, routes)
        session.save(origin.for_checkpoint())

        self._active_at = max(self._active_at, session.active_at)
        if self._clock() > session.active_at + routes.settings.idle_seconds and not session.is_open:
            del self._sessions[key]
            delete_origin(self._state, key)

    def _submit(self, session: LiveSession, routes: SessionRoutes) -> None:
        batch = session.out.take()
        try:
            routes.submit(batch, Location(f"session {session.id}", 0))
        finally:
            for finding in batch.findings:
                if finding.costs_data:
                    self._status.damaged_rows += 1
                    log.warning("%s: %s", finding.location, finding.message)

    def _give_up(self, key: SessionKey, error: Exception) -> None:
        """Drop a session in which we have a fault, so that the others go on. Its next event starts it afresh."""
        log.error("session %s: %s", key.file_name, describe_fault(error))
        self._status.count_ignored("a fault in otel-bridge stopped a session's tracing; see the log")
        self._sessions.pop(key, None)
        SessionJournal(self._state, key).discard_open_work()

    def _answer_flush(self) -> None:
        """Delete the request once every session has settled, or has been waited for long enough."""
        now = self._clock()
        self._active_at = now
        if self._flush_requested_at is None:
            self._flush_requested_at = now
        is_settled = all(followed.session.is_settled for followed in self._sessions.values())
        if is_settled or now > self._flush_requested_at + _LONGEST_FLUSH:
            self._flush_requested_at = None
            self._destinations.try_again_now()
            self._write_status()  # which the command reads next
            (self._state / FLUSH_REQUEST).unlink(missing_ok=True)

    def _write_status(self) -> None:
        self._status.open_sessions = sum(followed.session.is_open for followed in self._sessions.values())
        if self._status != self._written_status:
            self._status.write(self._state)
            self._written_status = replace(self._status, ignored_events=dict(self._status.ignored_events))

    def _has_work(self) -> bool:
        quiet_for = self._clock() - self._active_at
        if self._status.open_sessions or quiet_for < self._idle_seconds:
            return True
        if quiet_for >= _RETRIES_FOR:
            return False
        try:
            return bool(self._status.error) or self._destinations.has_waiting()
        except OutboxError:
            return False


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (PermissionError, FileNotFoundError) as error:
        # A hook that ran under sudo leaves such a file.
        raise UnusableEvent(f"cannot be read: {error.strerror}") from error
