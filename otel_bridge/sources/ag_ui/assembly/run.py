"""Takes the events of one run, and makes the run's own span when it is closed."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, label, mapping
from otel_bridge.assembly.streaming import milliseconds
from otel_bridge.assembly.turns import conversation, previous_round, timing_without_end
from otel_bridge.model import names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Attributes, Kind, Outcome, Span, Timing, span_name
from otel_bridge.sources.ag_ui.assembly.client_report import ClientReport
from otel_bridge.sources.ag_ui.assembly.dispatch import TYPES_BETWEEN_CHUNKS, EventDispatcher
from otel_bridge.sources.ag_ui.assembly.ending import RunEnding
from otel_bridge.sources.ag_ui.assembly.events import BROKE_OFF, RUN_ERROR, RUN_FINISHED, RUN_STARTED, subagent_id_of
from otel_bridge.sources.ag_ui.assembly.history import HistoryTracker
from otel_bridge.sources.ag_ui.assembly.request import RunRequest
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.trackers import RunTrackers
from otel_bridge.sources.ag_ui.assembly.tree import SERVICE, RunTree, without_empty

# Unknown types are counted together, since a type becomes part of an attribute's name, which nothing masks.
_UNKNOWN_TYPE = "unknown"


class RunAssembler:
    """Makes one trace from the events of one run."""

    def __init__(
        self, tree: RunTree, run_id: str, started: Record, request: RunRequest, threads: ThreadRegistry
    ) -> None:
        """Begin a run on its thread. `started` is its RUN_STARTED event, or is empty if it has none."""
        self.id = run_id
        self.tree = tree
        self.location = tree.location
        self._request = request
        self._counts_by_type: dict[str, int] = {}
        self._has_reported_late_event = False

        # The trackers take over what the run before left on the thread, so they are made before the thread moves on.
        thread = threads.enter(tree.thread_id)
        self._trackers = RunTrackers(tree, request, thread)
        self._history = HistoryTracker(self._trackers, request, thread)
        self._links = [thread.last_run] if thread.last_run else []
        thread.begin_run(request, previous_round(tree.trace_id, tree.root_id))
        self._opening_attributes = self._read_opening_attributes(started, thread.turn)
        self._trackers.interrupts.read_answers(request)

        self._ending = RunEnding(self._trackers, self._history, request, thread, threads)
        self._dispatcher = EventDispatcher(self._trackers, self._history)
        self._handlers = self._dispatcher.handlers()
        self._handlers[RUN_STARTED] = self._on_started
        self._handlers[RUN_FINISHED] = self._on_finished
        self._handlers[RUN_ERROR] = self._ending.on_error

    @property
    def name(self) -> str:
        """Return the name of the run's span, as far as it is known yet."""
        return span_name(Kind.ROUND, self._agent_name)

    @property
    def has_ended(self) -> bool:
        return self._ending.has_ended

    def take(self, event_type: str, event: Record, time_ns: int, is_time_known: bool, location: Location) -> None:
        """Handle the next event. Its type is empty if it is unknown.

        This runs for every streamed token, so each rare case is ruled out here without a function call.
        """
        tree = self.tree
        tree.now_ns = time_ns
        tree.is_time_known = is_time_known
        tree.location = location
        if event_type == "CUSTOM" and event.get("name") == BROKE_OFF:
            self._ending.on_broke_off(mapping(event, "value"))
            return

        counts = self._counts_by_type
        counted_type = event_type or _UNKNOWN_TYPE
        counts[counted_type] = counts.get(counted_type, 0) + 1
        if self._ending.has_ended and event_type:
            self._report_late_event(event_type)
        if self._trackers.chunked_by_subagent and event_type not in TYPES_BETWEEN_CHUNKS:
            self._dispatcher.end_chunks_before(event_type, event)
        if event.get("subagentRunId") and event_type != "SUBAGENT_STARTED":
            self._trackers.steps.note_activity(subagent_id_of(event))

        handler = self._handlers.get(event_type)
        if handler is not None:
            handler(event)
        elif event_type.startswith("ARTIFACT"):
            self._trackers.artifacts.on_artifact(event_type, event)

    def close(self, report: ClientReport | None) -> None:
        """Emit every span that is left, and the run's own span last."""
        tree = self.tree
        if self._ending.completed is None:
            tree.report(Rule.START_WITHOUT_END, f"run {self.id} has no RUN_FINISHED or RUN_ERROR", self.location)
        self._ending.end_open_work(Outcome.UNFINISHED)
        if not self._request.is_known:
            self._trackers.interrupts.guess_answers()
        self._trackers.tokens.conclude()
        tree.flush()
        tree.out.spans.append(self._build_span(report))
        # The handlers refer back to the run, which would keep it in memory until the next garbage collection.
        self._handlers.clear()

    @property
    def _agent_name(self) -> str:
        return self.tree.origin.agent or self._trackers.graph.graph_name or SERVICE

    def _on_started(self, event: Record) -> None:
        if self._counts_by_type[RUN_STARTED] > 1:
            self.tree.report(Rule.DUPLICATE, f"run {self.id} starts while it is open")

    def _on_finished(self, event: Record) -> None:
        self.id = self.id or identifier(event, "runId")
        self._ending.on_finished(event)

    def _report_late_event(self, event_type: str) -> None:
        """Report the first event after the run's end. Only a RUN_ERROR may come there."""
        if event_type != RUN_ERROR and not self._has_reported_late_event:
            self._has_reported_late_event = True
            self.tree.report(Rule.OUT_OF_ORDER, f"{event_type} comes after the end of the run")

    def _read_opening_attributes(self, started: Record, turn: int) -> Attributes:
        """Return the attributes that are known when the run begins."""
        thread_id = self.tree.thread_id
        attributes = without_empty(
            {
                names.THREAD_ID: thread_id,
                names.RUN_ID: self.id,
                names.PARENT_RUN_ID: identifier(started, "parentRunId") or self._request.parent_run_id,
                names.PROTOCOL_VERSION: label(started, "protocolVersion"),
            }
        )
        if thread_id:
            attributes[names.TURN] = turn
        if self._request.prompt_length:
            attributes[names.PROMPT_LENGTH] = self._request.prompt_length
        return attributes

    def _build_span(self, report: ClientReport | None) -> Span:
        tree = self.tree
        ending = self._ending
        trackers = self._trackers
        attributes = tree.common_attributes(Kind.ROUND, ending.outcome, self._timing(), ending.error_type)
        attributes.update(self._opening_attributes)
        attributes.update(ending.attributes)
        attributes[names.AGENT_NAME] = self._agent_name
        attributes[names.EVENTS] = sum(self._counts_by_type.values())
        for event_type, count in self._counts_by_type.items():
            attributes[names.EVENTS_OF_TYPE + event_type.lower()] = count
        events = trackers.interrupts.span_events() + trackers.artifacts.span_events()
        span = Span(
            trace_id=tree.trace_id,
            span_id=tree.root_id,
            parent_id=tree.origin.parent[1] if tree.origin.parent else b"",
            name=self.name,
            start_ns=tree.start.ns,
            end_ns=tree.now_ns,
            attributes=attributes,
            service=SERVICE,
            events=sorted(events, key=lambda event: event.time_ns),
            links=self._links,
            summary=self._request.prompt,
            error=ending.error,
        )
        if tree.keeps_content:
            span.content = conversation(self._request.prompt, trackers.totals.answer)

        # A recorder that knew the time of the request has measured all that the report has, and more.
        if report is not None and report.total_ns and not tree.origin.requested_ns:
            self._use_reported_times(span, report)

        text_tokens = trackers.tokens.add_attributes(attributes)
        trackers.totals.add_attributes(span, ending.completed, text_tokens)
        if not self._counts_by_type:
            # The stream broke off before the server sent anything, so the first event was our own.
            attributes.pop(names.TIME_TO_FIRST_EVENT_MS, None)
        trackers.state.add_attributes(attributes)
        self._history.add_attributes(attributes)
        trackers.interrupts.add_attributes(attributes)
        trackers.artifacts.add_attributes(attributes)
        return span

    def _use_reported_times(self, span: Span, report: ClientReport) -> None:
        """Make the run last as long as its client measured, from the request to the end of the response."""
        attributes = span.attributes
        lead_ns = report.first_event_ns if self._counts_by_type else report.total_ns
        if self.tree.origin.precision is Timing.UNKNOWN:
            # The events have made-up times that only keep their order, and those must still lie within the run.
            lead_ns = min(lead_ns, max(report.total_ns - span.duration_ns, 0))
        span.start_ns -= lead_ns
        span.end_ns = span.start_ns + report.total_ns
        attributes[names.TIMING] = Timing.MEASURED
        if report.first_event_ns:
            attributes[names.TIME_TO_FIRST_EVENT_MS] = milliseconds(report.first_event_ns)
        if self._ending.completed is not None:
            attributes[names.TIME_TO_COMPLETION_MS] = milliseconds(report.total_ns)

    def _timing(self) -> Timing:
        """Decide how far the run's duration can be trusted."""
        tree = self.tree
        if tree.origin.precision is Timing.UNKNOWN:
            return Timing.UNKNOWN
        if not (tree.start.is_known and tree.is_time_known and self.has_ended):
            return timing_without_end(tree.start.ns, tree.now_ns)
        if tree.now_ns == tree.start.ns:
            return Timing.UNKNOWN
        return tree.origin.precision
