"""Cuts one response of a server into runs. A response holds one run, or several in a row."""

from dataclasses import replace

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.fields import identifier, text
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.ag_ui.assembly.client_report import ClientReport
from otel_bridge.sources.ag_ui.assembly.events import BROKE_OFF, RUN_ERROR, RUN_STARTED, camel_fields, type_of
from otel_bridge.sources.ag_ui.assembly.request import RunRequest, is_request
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.tree import EventTime, RunTree, StreamOrigin

_MAX_TYPE_CHARS = 60  # An unknown type is shown in a message. The protocol's longest type has 29 characters.


class ResponseStream:
    """Gives each event of a response to its run.

    A run is closed only when the next run begins or the stream closes, since a RUN_ERROR may still fail it.
    """

    def __init__(
        self,
        out: Output,
        options: Options,
        threads: ThreadRegistry,
        origin: StreamOrigin,
        report: ClientReport | None = None,
    ) -> None:
        self.origin = origin  # The next run that begins gets this origin.
        self.run: RunAssembler | None = None
        self._out = out
        self._options = options
        self._threads = threads
        self._report = report

    @property
    def is_open(self) -> bool:
        """Tell whether a run has begun and not ended."""
        return self.run is not None and not self.run.has_ended

    def would_begin_run(self, started: Record) -> bool:
        """Tell whether a RUN_STARTED event begins a new run. LangGraph repeats it while an interrupt is pending."""
        if self.run is None or self.run.has_ended:
            return True
        run_id = identifier(camel_fields(started), "runId")
        return bool(run_id) and run_id != self.run.id

    def take(self, record: Record, time_ns: int, is_time_known: bool, location: Location) -> None:
        """Handle the next event.

        `time_ns` must never go down within a run. `is_time_known` says whether it is the event's own time.
        """
        event_type = type_of(record)
        event = camel_fields(record)
        if not event_type:
            self._out.skipped[text(record, "type")[:_MAX_TYPE_CHARS] or "without a type"] += 1
            if self.run is None:
                return
        if self.run is None or (event_type == RUN_STARTED and self.would_begin_run(event)):
            is_first = self.run is None
            if not is_first:
                self._report = None  # Its times are those of the whole response, and of none of several runs.
            self.close()
            self.run = self._begin_run(event_type, event, EventTime(time_ns, is_time_known), location, is_first)
        self.run.take(event_type, event, time_ns, is_time_known, location)

    def close(self) -> None:
        """Close the current run, if there is one."""
        run = self.run
        self.run = None
        if run is not None:
            run.close(self._report)

    def describe_run(self) -> str:
        """Name the current run for a message to the user."""
        if self.run is None:
            return ""
        return f"run {self.run.id or 'without an id'} at {self.run.location}"

    def _begin_run(
        self, event_type: str, event: Record, now: EventTime, location: Location, is_first: bool
    ) -> RunAssembler:
        if event_type not in (RUN_STARTED, RUN_ERROR) and event.get("name") != BROKE_OFF:
            self._out.report(Rule.END_WITHOUT_START, location, f"{event_type} comes before any RUN_STARTED")
        origin = self.origin
        # Only the first run of a response starts at the request.
        self.origin = replace(origin, requested_ns=0)
        request = RunRequest(_find_request(event, origin, is_first), self._options.level)
        thread_id = identifier(event, "threadId") or request.thread_id
        run_id = identifier(event, "runId") or request.run_id
        seed = self._threads.unique_seed("\0".join(("ag-ui", thread_id, run_id, origin.identity or str(now.ns))))
        tree = RunTree(self._out, self._options, origin, seed, thread_id, now, location)
        started = event if event_type == RUN_STARTED else {}
        return RunAssembler(tree, run_id, started, request, self._threads)


def _find_request(first_event: Record, origin: StreamOrigin, is_first_run: bool) -> Record | None:
    """Return the request of the run that begins with an event.

    The stream's request need not be the run's. A file beside a recording may belong to another run, and a server may
    replay earlier runs first.
    """
    request = camel_fields(origin.request)
    requested_id = identifier(request, "runId")
    started_id = identifier(first_event, "runId")
    if requested_id and requested_id == started_id:
        return request
    echoed = first_event.get("input")
    if type(echoed) is dict and is_request(echoed):
        return camel_fields(echoed)
    ids_differ = bool(requested_id and started_id)
    if request and is_first_run and (origin.is_live or not ids_differ):
        return request
    return None
