"""The table `approvals` says how often people are asked, what they answer, and how long they take."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.report.figures import Samples, Sum, duration_ms, elapsed_ms, ratio
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_COLUMNS = [
    Column("wait", "wait for", Unit.TEXT),
    Column("asked", "asked", Unit.COUNT),
    Column("granted", "granted", Unit.COUNT),
    Column("denied", "denied", Unit.COUNT),
    Column("approval_rate", "approved", Unit.SHARE),
    Column("mean_ms", "mean", Unit.MS),
    Column("p95_ms", "p95", Unit.MS),
    Column("total_ms", "total", Unit.MS),
]


class _WaitFigures(msgspec.Struct):
    """These are the figures of one kind of wait."""

    asked: int = 0
    granted: int = 0
    denied: int = 0
    durations: Samples = field(default_factory=Samples)
    total: Sum = field(default_factory=Sum)

    def add(self, wait: Span) -> None:
        self.asked += 1
        answer = _was_granted(wait)
        if answer is True:
            self.granted += 1
        elif answer is False:
            self.denied += 1
        self.durations.add(duration_ms(wait))
        self.total.add(elapsed_ms(wait))

    def cells(self) -> dict[str, Cell]:
        return {
            "asked": self.asked,
            "granted": self.granted,
            "denied": self.denied,
            "approval_rate": ratio(self.granted, self.granted + self.denied),
            "mean_ms": self.durations.mean,
            "p95_ms": self.durations.percentile(95),
            "total_ms": self.total.figure,
        }


class ApprovalStatistics:
    """These statistics count waits by what was waited for."""

    def __init__(self) -> None:
        self._waits: defaultdict[tuple[Group, str], _WaitFigures] = defaultdict(_WaitFigures)

    def add(self, tree: SpanTree) -> None:
        for wait in tree.of_kind(Kind.WAIT):
            if not wait.is_idle:
                self._waits[tree.group_of(wait), subject(wait)].add(wait)

    def tables(self) -> Iterator[Table]:
        rows = []
        for (group, name), figures in self._waits.items():
            rows.append(Row(group, {"wait": name, **figures.cells()}))
        yield Table("approvals", "Approvals", _COLUMNS, largest_first(rows, "asked"), bar=["total_ms"])


def _was_granted(wait: Span) -> bool | None:
    """Tell whether the answer was yes or no. None means that it was neither, or is not known."""
    granted = wait.attributes.get(names.APPROVAL_GRANTED)
    if isinstance(granted, bool):
        return granted
    if wait.outcome == Outcome.DENIED:
        return False
    # A permission prompt has only two answers. Other questions may have been answered with anything.
    if wait.outcome == Outcome.OK and subject(wait) == "permission":
        return True
    return None
