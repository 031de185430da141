"""What fails, how often it is tried again, and how long it takes to work again."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.report.figures import Figure, Samples, Sum, is_inferred, ratio, stated
from otel_bridge.views.report.gathering import Work, subject
from otel_bridge.views.report.table import Group, Row, Table, Unit, columns, largest_first

_COLUMNS = [
    *columns(Unit.TEXT, kind="of", type="type"),
    *columns(Unit.COUNT, errors="errors", spans="out of"),
    *columns(Unit.SHARE, rate="rate"),
    *columns(Unit.COUNT, retries="retries", recovered="recovered"),
    *columns(Unit.MS, recovery_mean_ms="mean recovery"),
]
_RETRIED = "retried"  # a model call that worked in the end, and so has no error type


@dataclass(slots=True)
class _Error:
    errors: int = 0
    retries: Sum = field(default_factory=Sum)
    recovered: Sum = field(default_factory=Sum)
    recovery: Samples = field(default_factory=Samples)


class Errors:
    def __init__(self) -> None:
        self._spans: Counter[tuple[Group, str]] = Counter()
        self._errors: defaultdict[tuple[Group, str, str], _Error] = defaultdict(_Error)

    def add(self, work: Work) -> None:
        tools_failed = False
        for span in work.spans.values():
            kind = span.kind
            self._spans[work.group, kind] += 1
            retries = stated(span, names.RETRIES) if kind == Kind.MODEL else None
            if span.failed or (retries and retries.value):
                error = self._error_of(work, span)
                error.errors += 1
                tools_failed |= kind == Kind.TOOL
                if retries:
                    _note_model_retries(error, span, retries)
        if tools_failed:
            self._note_tool_retries(work)

    def tables(self) -> Iterator[Table]:
        rows = (
            Row(
                group,
                {
                    "kind": kind or None,
                    "type": error_type,
                    "errors": error.errors,
                    "spans": self._spans[group, kind],
                    "rate": ratio(error.errors, self._spans[group, kind]),
                    "retries": error.retries.figure,
                    "recovered": error.recovered.figure,
                    "recovery_mean_ms": error.recovery.mean,
                },
            )
            for (group, kind, error_type), error in self._errors.items()
        )
        yield Table("errors", "Errors", _COLUMNS, largest_first(rows, "errors"), ["rate"])

    def _error_of(self, work: Work, span: Span) -> _Error:
        return self._errors[work.group, span.kind, str(span.attributes.get(names.ERROR_TYPE, _RETRIED))]

    def _note_tool_retries(self, work: Work) -> None:
        # Where the source does not count attempts, the next call of the tool may as well be about something else.
        is_guess = not (work.round and names.TOOL_CALLS in work.round.attributes)
        agents = work.inherited(lambda span: span.kind == Kind.AGENT)
        streaks: defaultdict[tuple[bytes, str, str], list[Span]] = defaultdict(list)
        for call in sorted(work.of_kind(Kind.TOOL), key=lambda call: call.start_ns):
            tool = (subject(call, names.TOOL_NAME), str(call.attributes.get(names.EXECUTABLE)))
            failures = streaks[agents[call.span_id] if is_guess else b"", *tool]
            if failures and (call.start_ns >= failures[-1].end_ns if is_guess else names.ATTEMPT in call.attributes):
                self._error_of(work, failures[-1]).retries.add(Figure(1, estimate=is_guess))
                if call.outcome == Outcome.OK:
                    error = self._error_of(work, failures[0])
                    error.recovered.add(Figure(1, estimate=is_guess))
                    error.recovery.add(_recovery(failures[0], call, is_guess))
                    failures.clear()
            if call.failed:
                failures.append(call)
                error = self._error_of(work, call)
                error.retries.add(Figure(0))
                error.recovered.add(Figure(0))


def _note_model_retries(error: _Error, call: Span, retries: Figure) -> None:
    error.retries.add(retries)
    error.recovered.add(Figure(int(not call.failed)))
    first_ns = min((event.time_ns for event in call.events if event.name == "retry"), default=None)
    if not call.failed and call.timed and first_ns is not None and first_ns <= call.end_ns:
        error.recovery.add(Figure((call.end_ns - first_ns) / MILLISECOND, estimate=is_inferred(call)))


def _recovery(failure: Span, success: Span, is_guess: bool) -> Figure | None:
    if not is_guess:
        return stated(success, names.RECOVERY_MS)
    return (
        Figure((success.end_ns - failure.end_ns) / MILLISECOND, estimate=True)
        if failure.timed and success.timed
        else None
    )
