"""This passes the events of a run to their sessions, and the sessions' spans to their routes."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from otel_bridge.archive.policy import assembly_level
from otel_bridge.assembly.assembler import Record
from otel_bridge.extension.live import Live, UnusableEvent
from otel_bridge.faults.description import describe_fault
from otel_bridge.hook import spool
from otel_bridge.hook.launcher.spooling import RUN_VARIABLE
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.pipeline.configuration import options_from, policy_from
from otel_bridge.privacy.level import Level
from otel_bridge.running.routes import Route, Routes
from otel_bridge.worker.attribution import attribute_event
from otel_bridge.worker.journal import SessionKey
from otel_bridge.worker.origins import Origin
from otel_bridge.worker.session import LiveSession


@dataclass(slots=True)
class TracedSession:
    """Holds one session of a run."""

    live: Live
    session: LiveSession
    route: Route
    span_ids: set[bytes] = field(default_factory=set)
    last_hook_ns: int = 0
    # For each kind of event, this has the hook that reported it first. No other is heard, or it would count twice.
    reporters: dict[str, str] = field(default_factory=dict)


class RunSessions:
    """Drives the sessions of a run in the order that the worker does. Make it before the command starts."""

    def __init__(self, folder: Path, routes: Routes, traceparent: str, warn: Callable[[str], None]) -> None:
        self._folder = folder
        self._routes = routes
        self._traceparent = traceparent
        self._warn = warn
        self._started_ns = time.time_ns()
        self._sessions: dict[SessionKey, TracedSession] = {}

    @property
    def all(self) -> list[TracedSession]:
        return list(self._sessions.values())

    def step(self, found: Iterable[Record]) -> None:
        """Do all that can be done now. `found` are the events that the watch on the processes has made up."""
        for traced in self.all:
            with self._guarded():
                traced.session.look()
        for path in spool.waiting(self._folder):
            with self._guarded():
                self._take(spool.read_spooled(path.read_bytes()), is_from_hook=True)
            path.unlink(missing_ok=True)
        for event in found:
            with self._guarded():
                self._take(event, is_from_hook=False)
        for traced in self.all:
            with self._guarded():
                for _ in traced.session.work():
                    self._submit(traced)
                self._submit(traced)

    def close(self, ended_ns: int) -> None:
        """Finish all open work. The command has ended at `ended_ns`."""
        for traced in self.all:
            with self._guarded():
                traced.session.close(ended_ns)
                self._submit(traced)

    def note_fault(self, error: Exception) -> None:
        self._warn(f"spans may be missing, because of a fault in otel-bridge: {describe_fault(error)}")

    def _take(self, event: Record, *, is_from_hook: bool) -> None:
        live = attribute_event(event)
        session_id, name = live.identify(event["payload"])
        key = SessionKey.of(live.name, session_id)
        variables = event.pop("variables", {})
        reporter = event.pop("via", str(self._folder))
        if key not in self._sessions:
            self._sessions[key] = self._follow(live, key, session_id, event, variables)
        traced = self._sessions[key]

        if not is_from_hook:
            if traced.last_hook_ns >= event["received_ns"]:
                return  # This process runs hooks, which tell more.
        elif "hook" not in event:
            traced.last_hook_ns = max(traced.last_hook_ns, event["received_ns"])
            if traced.reporters.setdefault(name, reporter) != reporter:
                return
        # An agent may keep the variable from its hooks.
        traced.session.add(event | {"traceparent": event.get("traceparent") or self._traceparent})

    def _follow(
        self, live: Live, key: SessionKey, session_id: str, event: Record, variables: dict[str, str]
    ) -> TracedSession:
        ours = {name: value for name, value in variables.items() if name.startswith("OTELBRIDGE_")}
        ours.pop(RUN_VARIABLE, None)
        origin = Origin()
        origin.note(event, ours, live)  # This takes out what a repository may not set.
        route = self._routes.open(origin.directory, origin.periods[-1].variables)

        settings = route.settings
        options = options_from(settings, assembly_level(settings))
        options = replace(options, events_have_text=settings.content is not Level.NONE)
        policy = policy_from(settings)
        session = LiveSession(live, self._folder, key, session_id, options=options, policy=policy, clock=time.monotonic)
        return TracedSession(live, session, route)

    def _submit(self, traced: TracedSession) -> None:
        batch = traced.session.out.take()
        # A session that is resumed has earlier rounds, which are not this run's.
        batch.spans[:] = [span for span in batch.spans if span.end_ns >= self._started_ns]
        traced.span_ids.update(span.span_id for span in batch.spans)
        with self._guarded():
            self._routes.submit(traced.route, batch, Location(f"session {traced.session.id}", 0))
        for finding in batch.findings:
            if finding.costs_data:
                self._warn(f"{finding.location}: {finding.message}")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Keep a fault in one event or session from all the others."""
        try:
            yield
        except UnusableEvent as error:
            self._warn(f"an event was ignored: {error}")
        except BridgeError as error:
            self._warn(str(error))
        except Exception as error:
            self.note_fault(error)
