"""How often people are asked, what they answer, and how long they take."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.report.figures import Samples, Sum, duration, elapsed, ratio
from otel_bridge.views.report.gathering import Work, subject
from otel_bridge.views.report.table import Group, Row, Table, Unit, columns, largest_first

_COLUMNS = [
    *columns(Unit.TEXT, wait="wait for"),
    *columns(Unit.COUNT, asked="asked", granted="granted", denied="denied"),
    *columns(Unit.SHARE, approval_rate="approved"),
    *columns(Unit.MS, mean_ms="mean", p95_ms="p95", total_ms="total"),
]


@dataclass(slots=True)
class _Waits:
    answers: Counter[bool | None] = field(default_factory=Counter)
    times: Samples = field(default_factory=Samples)
    total: Sum = field(default_factory=Sum)


class Approvals:
    def __init__(self) -> None:
        self._waits: defaultdict[tuple[Group, str], _Waits] = defaultdict(_Waits)

    def add(self, work: Work) -> None:
        for span in work.of_kind(Kind.WAIT):
            waits = self._waits[work.group, subject(span)]
            waits.answers[_was_granted(span)] += 1
            waits.times.add(duration(span))
            waits.total.add(elapsed(span))

    def tables(self) -> Iterator[Table]:
        rows = (
            Row(
                group,
                {
                    "wait": name,
                    "asked": waits.answers.total(),
                    "granted": waits.answers[True],
                    "denied": waits.answers[False],
                    "approval_rate": ratio(waits.answers[True], waits.answers[True] + waits.answers[False]),
                    "mean_ms": waits.times.mean,
                    "p95_ms": waits.times.percentile(95),
                    "total_ms": waits.total.figure,
                },
            )
            for (group, name), waits in self._waits.items()
        )
        yield Table("approvals", "Approvals", _COLUMNS, largest_first(rows, "asked"), ["total_ms"])


def _was_granted(wait: Span) -> bool | None:
    if isinstance(granted := wait.attributes.get(names.APPROVAL_GRANTED), bool):
        return granted
    if wait.outcome == Outcome.DENIED:
        return False
    # A permission prompt has only two answers. Other questions may have been answered with anything.
    return True if wait.outcome == Outcome.OK and subject(wait) == "permission" else None
