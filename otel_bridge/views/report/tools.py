"""Which tools are slow, which fail, and which keep a person busy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.report.figures import Figure, Samples, Sum, duration, elapsed, is_inferred, ratio, stated
from otel_bridge.views.report.gathering import Work, subject
from otel_bridge.views.report.overlaps import share_out
from otel_bridge.views.report.table import Group, Row, Table, Unit, columns, largest_first

_COLUMNS = [
    *columns(Unit.TEXT, tool="tool"),
    *columns(Unit.COUNT, calls="calls", failed="failed"),
    *columns(Unit.SHARE, success_rate="success"),
    *columns(Unit.COUNT, timed="timed"),
    *columns(Unit.MS, mean_ms="mean", p50_ms="p50", p95_ms="p95", total_ms="total", waiting_ms="waiting"),
]
_NEVER_RAN = ("invalid_input", "unknown_tool")


@dataclass(slots=True)
class _Tool:
    calls: int = 0
    succeeded: int = 0
    failed: int = 0
    times: Samples = field(default_factory=Samples)
    waiting: Sum = field(default_factory=Sum)


class Tools:
    def __init__(self) -> None:
        self._tools: defaultdict[tuple[Group, str], _Tool] = defaultdict(_Tool)

    def add(self, work: Work) -> None:
        held_up: defaultdict[bytes, list[Span]] = defaultdict(list)
        for span in work.of_kind(Kind.WAIT) + work.of_kind(Kind.HOOK):
            held_up[span.parent_id].append(span)
        for call in work.of_kind(Kind.TOOL):
            tool = self._tools[work.group, subject(call, names.TOOL_NAME)]
            tool.calls += 1
            tool.failed += call.failed
            tool.succeeded += not call.failed and call.outcome in ("", Outcome.OK)
            tool.times.add(_execution(call, held_up.get(call.span_id, [])))
        for wait in work.of_kind(Kind.WAIT):
            parent = work.spans.get(wait.parent_id)
            about = parent if parent and parent.kind == Kind.TOOL else wait
            if about is parent or names.TOOL_NAME in wait.attributes:
                self._tools[work.group, subject(about, names.TOOL_NAME)].waiting.add(elapsed(wait))

    def tables(self) -> Iterator[Table]:
        rows = (
            Row(
                group,
                {
                    "tool": name,
                    "calls": tool.calls,
                    "failed": tool.failed,
                    "success_rate": ratio(tool.succeeded, tool.succeeded + tool.failed),
                    "timed": len(tool.times),
                    "mean_ms": tool.times.mean,
                    "p50_ms": tool.times.percentile(50),
                    "p95_ms": tool.times.percentile(95),
                    "total_ms": tool.times.total,
                    "waiting_ms": tool.waiting.figure,
                },
            )
            for (group, name), tool in self._tools.items()
        )
        yield Table("tools", "Tools: execution time", _COLUMNS, largest_first(rows, "calls"), ["total_ms"])


def _execution(call: Span, held_up_by: list[Span]) -> Figure | None:
    """How long the tool itself ran, without people and hooks."""
    if call.outcome in (Outcome.DENIED, Outcome.SUSPENDED) or call.attributes.get(names.ERROR_TYPE) in _NEVER_RAN:
        return None
    whole = duration(call)
    if own := stated(call, names.EXECUTION_MS):
        return own
    if whole is None or not all(span.timed for span in held_up_by):
        return None
    (held_up,) = share_out(call.start_ns, call.end_ns, [held_up_by])
    return Figure(whole.value - held_up, estimate=whole.estimate or any(map(is_inferred, held_up_by)))
