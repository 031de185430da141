"""What wrapped hooks cost, and how often they block."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.views.report.figures import Samples, Sum, duration, elapsed
from otel_bridge.views.report.gathering import Work, subject
from otel_bridge.views.report.table import Group, Row, Table, Unit, columns, largest_first

_COLUMNS = [
    *columns(Unit.TEXT, hook="hook", event="event"),
    *columns(Unit.COUNT, runs="runs", blocks="blocks", failed="failed"),
    *columns(Unit.MS, mean_ms="mean", p95_ms="p95", total_ms="time added"),
]


@dataclass(slots=True)
class _Hook:
    runs: int = 0
    blocks: int = 0
    failed: int = 0
    times: Samples = field(default_factory=Samples)
    total: Sum = field(default_factory=Sum)


class Hooks:
    def __init__(self) -> None:
        self._hooks: defaultdict[tuple[Group, str, str], _Hook] = defaultdict(_Hook)

    def add(self, work: Work) -> None:
        for run in work.of_kind(Kind.HOOK):
            hook = self._hooks[work.group, subject(run), str(run.attributes.get(names.HOOK_EVENT, ""))]
            hook.runs += 1
            hook.blocks += run.outcome == Outcome.DENIED
            hook.failed += run.failed
            hook.times.add(duration(run))
            hook.total.add(elapsed(run))

    def tables(self) -> Iterator[Table]:
        rows = (
            Row(
                group,
                {
                    "hook": name,
                    "event": event or None,
                    "runs": hook.runs,
                    "blocks": hook.blocks,
                    "failed": hook.failed,
                    "mean_ms": hook.times.mean,
                    "p95_ms": hook.times.percentile(95),
                    "total_ms": hook.total.figure,
                },
            )
            for (group, name, event), hook in self._hooks.items()
        )
        yield Table("hooks", "Hooks", _COLUMNS, largest_first(rows, "total_ms"), ["total_ms"])
