"""One response of a server, which holds one run or several in a row."""

from dataclasses import replace

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.fields import identifier, text
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.ag_ui.assembly.events import BROKE_OFF, RUN_ERROR, RUN_STARTED, camel_fields, type_of
from otel_bridge.sources.ag_ui.assembly.request import Request, is_request
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.tree import Moment, StreamOrigin, Tree


class ResponseStream:
    """A run's own span goes out only when the next run begins or the stream closes: a RUN_ERROR may still fail it."""

    def __init__(self, out: Output, options: Options, threads: ThreadRegistry, origin: StreamOrigin) -> None:
        self.origin = origin
        self.run: RunAssembler | None = None
        self._out = out
        self._options = options
        self._threads = threads

    @property
    def is_open(self) -> bool:
        """Whether a run has begun and not ended."""
        return self.run is not None and not self.run.has_ended

    def would_begin_run(self, started: Record) -> bool:
        """LangGraph announces a run twice while an interrupt is pending."""
        run = self.run
        return run is None or run.has_ended or identifier(camel_fields(started), "runId") not in ("", run.id)

    def take(self, record: Record, time_ns: int, is_stamped: bool, location: Location) -> None:
        """`time_ns` never goes down within a run. `is_stamped` says whether it is the event's own."""
        name = type_of(record)
        event = camel_fields(record)
        if not name:
            self._out.skipped[text(record, "type")[:60] or "without a type"] += 1
            if self.run is None:
                return
        if self.run is None or (name == RUN_STARTED and self.would_begin_run(event)):
            is_first = self.run is None
            self.close()
            self.run = self._begin(name, event, Moment(time_ns, is_stamped), location, is_first)
        self.run.take(name, event, time_ns, is_stamped, location)

    def close(self) -> None:
        run = self.run
        self.run = None
        if run is not None:
            run.close()

    def describe(self) -> str:
        return f"run {self.run.id or 'without an id'} at {self.run.location}" if self.run else ""

    def _begin(self, name: str, event: Record, now: Moment, location: Location, is_first: bool) -> RunAssembler:
        if name not in (RUN_STARTED, RUN_ERROR) and event.get("name") != BROKE_OFF:
            self._out.report(Rule.END_WITHOUT_START, location, f"{name} comes before any RUN_STARTED")
        origin = self.origin
        self.origin = replace(origin, requested_ns=0)
        request = Request(self._request_of(event, origin, is_first), self._options.level)
        thread_id = identifier(event, "threadId") or request.thread_id
        run_id = identifier(event, "runId") or request.run_id
        seed = self._threads.unique("\0".join(("ag-ui", thread_id, run_id, origin.identity or str(now.ns))))
        tree = Tree(self._out, self._options, origin, seed, thread_id, now, location)
        return RunAssembler(tree, run_id, event if name == RUN_STARTED else {}, request, self._threads)

    @staticmethod
    def _request_of(event: Record, origin: StreamOrigin, is_first: bool) -> Record | None:
        """A file beside the stream may be that of another run, and a server may replay earlier runs first."""
        echoed = event.get("input")
        given = camel_fields(origin.request)
        asked = identifier(given, "runId")
        begun = identifier(event, "runId")
        if given and asked and asked == begun:
            return given
        if type(echoed) is dict and is_request(echoed):
            return camel_fields(echoed)
        return given if given and is_first and (origin.is_live or not (asked and begun)) else None
