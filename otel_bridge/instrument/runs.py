"""A round or an agent learns here of the model calls below it, and a round of its place in its session."""

from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace
from opentelemetry import context, trace
from opentelemetry.context import Context

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.other_tracers.adoption import adopt
from otel_bridge.assembly.other_tracers.conventions import kind_of
from otel_bridge.assembly.other_tracers.reconciling import totals_of
from otel_bridge.faults.locks import ForkSafeLock
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Attributes, Kind, Span
from otel_bridge.model.usage import Totals

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

_OPEN_RUN = context.create_key("otel_bridge.open_run")
# Calls are kept so that two spans of one call can be told. A loop that never ends must not keep them all.
_MAX_KEPT_CALLS = 1000
_REMEMBERED_SESSIONS = 10_000  # These take about 5 MB.


class OpenRun:
    """This is a round or an agent that has not ended. Threads may share it."""

    def __init__(self, trace_id: int, enclosing: "OpenRun | None") -> None:
        self._trace_id = trace_id
        self._enclosing = enclosing
        self._calls: list[Span] = []
        self._earlier_totals = Totals()

    def put_into(self, span_context: Context) -> Context:
        """Return a context in which model calls count towards this run."""
        return context.set_value(_OPEN_RUN, self, span_context)

    def add_model_call(self, call: Span) -> None:
        """Count a call towards this run and those around it, unless it has started a trace of its own."""
        run: OpenRun | None = self
        while run is not None and run._trace_id.to_bytes(16) == call.trace_id:
            run._calls.append(replace(call, attributes=call.attributes.copy()))
            if len(run._calls) > _MAX_KEPT_CALLS:
                run._add_up()
            run = run._enclosing

    def totals(self) -> Attributes:
        """Return the attributes for the run's span. There are none if no call has stated its usage."""
        self._add_up()
        attributes: Attributes = {}
        if self._earlier_totals.input or self._earlier_totals.output:
            self._earlier_totals.describe(attributes)
        return attributes

    def _add_up(self) -> None:
        calls = self._calls
        self._calls = []
        if calls:
            self._earlier_totals.merge(totals_of(calls))


def run_in(span_context: Context | None) -> OpenRun | None:
    """Return the innermost open run of a context, or else of the current one."""
    run = context.get_value(_OPEN_RUN, span_context)
    return run if isinstance(run, OpenRun) else None


def count_span_of_other_tracer(span: "ReadableSpan", options: Options) -> None:
    """Count a span that has just ended towards the current run, if it is another tracer's model call."""
    run = run_in(None)
    attributes = span.attributes
    if run is None or not attributes or names.KIND in attributes or kind_of(attributes) is not Kind.MODEL:
        return

    parent_id = span.parent.span_id if span.parent else 0
    scalars: Attributes = {name: value for name, value in attributes.items() if isinstance(value, str | int | float)}
    call = model_call_record(span.context, parent_id, span.start_time or 0, span.end_time or 0, scalars)
    if not span.status.is_ok:
        call.attributes.setdefault(names.ERROR_TYPE, "error")
    adopt(call, span.instrumentation_scope.name if span.instrumentation_scope else "", options)
    run.add_model_call(call)


def model_call_record(
    span_context: trace.SpanContext, parent_id: int, start_ns: int, end_ns: int, attributes: Attributes
) -> Span:
    """Return as much of a model call's span as totals need."""
    trace_id = span_context.trace_id.to_bytes(16)
    span_id = span_context.span_id.to_bytes(8)
    return Span(trace_id, span_id, parent_id.to_bytes(8), "", start_ns, end_ns, attributes, "")


class _LatestRound(NamedTuple):
    """This is the round of a session that started last."""

    turn: int
    span_context: trace.SpanContext


_latest_rounds: Recent[str, _LatestRound] = Recent(_REMEMBERED_SESSIONS)
_latest_rounds_lock = ForkSafeLock()


def place_in_session(span: trace.Span, session: str) -> None:
    """Give a round that has just started its turn, and a link to the round before it."""
    with _latest_rounds_lock.current:
        previous = _latest_rounds.get(session)
        turn = previous.turn + 1 if previous else 1
        _latest_rounds[session] = _LatestRound(turn, span.get_span_context())

    span.set_attribute(names.TURN, turn)
    if previous is not None and previous.span_context.trace_flags.sampled:
        span.add_link(previous.span_context, {names.LINK_REASON: "previous_round"})
