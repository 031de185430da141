"""Turns the journal into spans, in a thread of its own."""

import json
import threading
import time
from collections.abc import Callable, Sequence

import msgspec

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.faults.description import describe_fault
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Span
from otel_bridge.pipeline.dispatch import Dispatch
from otel_bridge.pipeline.trace_limit import TraceLimit
from otel_bridge.settings.load import Settings
from otel_bridge.sources.claude_mpm.assembly.events import Event
from otel_bridge.sources.claude_mpm.assembly.session import Checkpoint
from otel_bridge.sources.claude_mpm.assembly.sessions import Sessions
from otel_bridge.sources.claude_mpm.server.journal import Journal

_TICK = 1.0  # seconds between looks at the clock, and between tries when the disk fails
_LAST_DELIVERY = 3.0  # seconds
_decode = msgspec.json.Decoder(Event).decode


class Processor:
    def __init__(self, settings: Settings, journal: Journal, warn: Callable[[str], None]) -> None:
        self.running: Sequence[str] = ()  # a description of each open round
        self.dispatch = Dispatch(settings)
        self._journal = journal
        self._warn = warn
        self._out = Output()
        self._sessions = Sessions(self._out, Options(settings.content, settings.zone))
        self._limit = TraceLimit()
        self._line = 0  # the last that was fed
        self._unstored: list[Span] = []
        self._unsettled: dict[str, Checkpoint | None] = {}  # sessions with events on disk, and what was last saved
        self._work = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="otel-bridge-serve", daemon=True)
        for session, state in journal.states():
            try:
                self._sessions.restore(session, json.loads(state))
            except (ValueError, LookupError, TypeError):
                warn(f"a session in {journal.path} is damaged, so its rounds are numbered afresh")

    def start(self) -> None:
        """Goes on from where the last run stopped."""
        self.dispatch.sender.wake()
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def stop(self, *, close_rounds: bool) -> None:
        self._stopping = True
        self._work.set()
        self._thread.join()
        self.step(time.time_ns())
        if close_rounds:
            self._sessions.close()
            self.step(time.time_ns())
        self.dispatch.sender.try_again_now()
        self.dispatch.sender.drain(_LAST_DELIVERY, stall_timeout=1)

    def step(self, now_ns: int) -> None:
        """Raises BridgeError if the disk fails. The next step then goes on from there."""
        self._store()
        while rows := self._journal.after(self._line):
            for self._line, session, body in rows:
                self._unsettled.setdefault(session, None)
                try:
                    event = _decode(body)
                except (msgspec.DecodeError, TypeError, UnicodeError):
                    self._warn(f"an event in {self._journal.path} is damaged, and was left out")
                else:
                    self._sessions.take(event, Location(self._journal.path.name, self._line))
            self._store()
        self.running = self._sessions.advance(now_ns)
        self._store()

    def _run(self) -> None:
        while not self._stopping:
            self._work.clear()
            try:
                self.step(time.time_ns())
            except BridgeError as error:
                self._warn(str(error))
            except Exception as error:  # the thread must go on, or events would pile up unseen
                self._warn(f"an event could not be processed: {describe_fault(error)}. Please report this.")
            if self.dispatch.sender.is_stuck():
                name = self.dispatch.outbox.destination
                problem = self.dispatch.sender.problem or "no answer"
                self._warn(f"cannot deliver to {name}: {problem}. Spans wait in the outbox.")
            self._work.wait(_TICK)

    def _store(self) -> None:
        """Spans first. Only when they are safe may the events behind them go."""
        out = self._out.take()
        spans = self._limit.filter(out.spans, out, Location(self._journal.path.name, self._line))
        for finding in out.findings:
            if finding.costs_data:
                self._warn(finding.message)
        self._unstored += spans
        if self._unstored:
            self.dispatch.submit(self._unstored)
            self._unstored = []
        checkpoints = {session: self._sessions.checkpoint(session) for session in self._unsettled}
        moved = [(key, now) for key, now in checkpoints.items() if now is None or now != self._unsettled[key]]
        if moved:
            self._journal.settle(moved, self._line)
            self._unsettled = {key: now for key, now in checkpoints.items() if now and now.line is not None}
