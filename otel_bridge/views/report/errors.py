"""The table `errors` says what fails, how often it is tried again, and how long it takes to work again."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.report.figures import Figure, Samples, Sum, is_inferred, ratio, stated
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_COLUMNS = [
    Column("kind", "of", Unit.TEXT),
    Column("type", "type", Unit.TEXT),
    Column("errors", "errors", Unit.COUNT),
    Column("spans", "out of", Unit.COUNT),
    Column("rate", "rate", Unit.SHARE),
    Column("retries", "retries", Unit.COUNT),
    Column("recovered", "recovered", Unit.COUNT),
    Column("recovery_mean_ms", "mean recovery", Unit.MS),
]
_RETRIED = "retried"  # This is the type of a model call that worked in the end, and so has no error type.


class _ErrorFigures(msgspec.Struct):
    """These are the figures of one type of error in one kind of span."""

    errors: int = 0
    retries: Sum = field(default_factory=Sum)
    recovered: Sum = field(default_factory=Sum)
    recovery_times: Samples = field(default_factory=Samples)

    def add_model_retries(self, call: Span, retries: Figure) -> None:
        """Count the retries of a model call, which all lie within its one span."""
        self.retries.add(retries)
        if call.failed:
            self.recovered.add(Figure(0))
        else:
            self.recovered.add(Figure(1))
            self.recovery_times.add(_model_recovery_ms(call))

    def cells(self, spans: int) -> dict[str, Cell]:
        return {
            "errors": self.errors,
            "spans": spans,
            "rate": ratio(self.errors, spans),
            "retries": self.retries.figure,
            "recovered": self.recovered.figure,
            "recovery_mean_ms": self.recovery_times.mean,
        }


class ErrorStatistics:
    """These statistics count errors by the kind of their span and by their type."""

    def __init__(self) -> None:
        self._spans_of_kind: Counter[tuple[Group, str]] = Counter()
        self._errors: defaultdict[tuple[Group, str, str], _ErrorFigures] = defaultdict(_ErrorFigures)

    def add(self, tree: SpanTree) -> None:
        a_tool_failed = False
        for span in tree.spans.values():
            if span.is_usage_sum:
                continue
            kind = span.kind
            self._spans_of_kind[tree.group_of(span), kind] += 1
            retries = stated(span, names.RETRIES) if kind == Kind.MODEL else None
            was_retried = retries is not None and retries.value > 0
            if not (span.failed or was_retried):
                continue

            figures = self._figures_of(tree, span)
            figures.errors += 1
            if retries is not None:
                figures.add_model_retries(span, retries)
            if kind == Kind.TOOL:
                a_tool_failed = True

        if a_tool_failed:
            # A source that counts a round's tool calls also marks their retries. With any other source, the next call
            # of a tool may just as well be about something else.
            is_guess = tree.round is None or names.TOOL_CALLS not in tree.round.attributes
            for calls in _calls_by_tool(tree, per_agent=is_guess):
                self._add_tool_retries(tree, calls, is_guess)

    def tables(self) -> Iterator[Table]:
        rows = []
        for (group, kind, error_type), figures in self._errors.items():
            cells = figures.cells(self._spans_of_kind[group, kind])
            rows.append(Row(group, {"kind": kind or None, "type": error_type, **cells}))
        yield Table("errors", "Errors", _COLUMNS, largest_first(rows, "errors"), bar=["rate"])

    def _figures_of(self, tree: SpanTree, span: Span) -> _ErrorFigures:
        error_type = str(span.attributes.get(names.ERROR_TYPE, _RETRIED))
        return self._errors[tree.group_of(span), span.kind, error_type]

    def _add_tool_retries(self, tree: SpanTree, calls: list[Span], is_guess: bool) -> None:
        """Count the retries among the calls of one tool.

        A retry counts for the failure just before it. A recovery counts for the first failure since the last success.
        """
        one = Figure(1, estimate=is_guess)
        failures: list[Span] = []
        for call in calls:
            if failures and _is_retry(call, failures[-1], is_guess):
                self._figures_of(tree, failures[-1]).retries.add(one)
                if call.outcome == Outcome.OK:
                    figures = self._figures_of(tree, failures[0])
                    figures.recovered.add(one)
                    figures.recovery_times.add(_tool_recovery_ms(failures[0], call, is_guess))
                    failures.clear()

            if call.failed:
                failures.append(call)
                # If no retry follows, these are known to be zero.
                figures = self._figures_of(tree, call)
                figures.retries.add(Figure(0))
                figures.recovered.add(Figure(0))


def _calls_by_tool(tree: SpanTree, *, per_agent: bool) -> list[list[Span]]:
    """Return the calls of each tool, earliest first. Shell commands are told apart by their executable."""
    agent_ids = tree.enclosing(lambda span: span.kind == Kind.AGENT) if per_agent else {}
    calls: defaultdict[tuple[bytes | None, str, str], list[Span]] = defaultdict(list)
    for call in sorted(tree.of_kind(Kind.TOOL), key=lambda call: call.start_ns):
        tool = subject(call, names.TOOL_NAME)
        executable = str(call.attributes.get(names.EXECUTABLE, ""))
        calls[agent_ids.get(call.span_id), tool, executable].append(call)
    return list(calls.values())


def _is_retry(call: Span, failure: Span, is_guess: bool) -> bool:
    if is_guess:
        return call.start_ns >= failure.end_ns  # A call that ran beside the failure is no answer to it.
    return names.ATTEMPT in call.attributes


def _tool_recovery_ms(failure: Span, success: Span, is_guess: bool) -> Figure | None:
    if not is_guess:
        return stated(success, names.RECOVERY_MS)
    if failure.timed and success.timed:
        return Figure((success.end_ns - failure.end_ns) / MILLISECOND, estimate=True)
    return None


def _model_recovery_ms(call: Span) -> Figure | None:
    """Return the time from a model call's first retry to its end."""
    retry_times = [event.time_ns for event in call.events if event.name == names.RETRY_EVENT]
    first_retry_ns = min(retry_times, default=None)
    if not call.timed or first_retry_ns is None or first_retry_ns > call.end_ns:
        return None
    return Figure((call.end_ns - first_retry_ns) / MILLISECOND, estimate=is_inferred(call))
