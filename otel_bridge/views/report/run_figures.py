"""The tables `latency`, `state` and `artifacts` sum up, for each agent, what its runs state about themselves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Span
from otel_bridge.views.report.figures import Samples, Sum, is_inferred, stated
from otel_bridge.views.report.gathering import SpanTree
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_AGENT_AND_RUNS = [Column("agent", "agent", Unit.TEXT), Column("runs", "runs", Unit.COUNT)]
_LATENCY_COLUMNS = [
    *_AGENT_AND_RUNS,
    Column("first_event_p50_ms", "first event", Unit.MS),
    Column("first_event_p95_ms", "p95", Unit.MS),
    Column("first_tool_call_p50_ms", "first tool call", Unit.MS),
    Column("first_tool_call_p95_ms", "p95", Unit.MS),
]
_STATE_COLUMNS = [
    *_AGENT_AND_RUNS,
    Column("state_mean_bytes", "state bytes", Unit.AMOUNT),
    Column("state_max_bytes", "largest", Unit.AMOUNT),
    Column("state_changes", "changes", Unit.COUNT),
    Column("history_max_messages", "longest history", Unit.COUNT),
    Column("history_growth_p50", "messages added", Unit.COUNT),
    Column("history_growth_max", "most", Unit.COUNT),
]
_ARTIFACT_COLUMNS = [
    *_AGENT_AND_RUNS,
    Column("artifacts", "artifacts", Unit.COUNT),
    Column("bytes", "bytes", Unit.AMOUNT),
    Column("types", "types", Unit.TEXT),
]


class _Latency(msgspec.Struct):
    """These figures say how soon one agent's runs show a sign of life, and how soon they call a tool."""

    runs: int = 0
    first_event: Samples = field(default_factory=Samples)
    first_tool_call: Samples = field(default_factory=Samples)

    def add(self, run: Span) -> None:
        self.runs += 1
        self.first_event.add(stated(run, names.TIME_TO_FIRST_EVENT_MS, estimate=is_inferred(run)))
        self.first_tool_call.add(stated(run, names.TIME_TO_FIRST_TOOL_CALL_MS, estimate=is_inferred(run)))

    def cells(self) -> dict[str, Cell]:
        return {
            "runs": self.runs,
            "first_event_p50_ms": self.first_event.percentile(50),
            "first_event_p95_ms": self.first_event.percentile(95),
            "first_tool_call_p50_ms": self.first_tool_call.percentile(50),
            "first_tool_call_p95_ms": self.first_tool_call.percentile(95),
        }


class _State(msgspec.Struct):
    """These figures say how large one agent's state and history are, and how they grow."""

    runs: int = 0
    sizes: Samples = field(default_factory=Samples)
    changes: Samples = field(default_factory=Samples)
    lengths: Samples = field(default_factory=Samples)
    growth: Samples = field(default_factory=Samples)

    def add(self, run: Span) -> None:
        self.runs += 1
        self.sizes.add(stated(run, names.STATE_BYTES))
        self.changes.add(stated(run, names.STATE_CHANGES))
        self.lengths.add(stated(run, names.HISTORY_MESSAGES))
        self.growth.add(stated(run, names.HISTORY_GROWTH))

    def cells(self) -> dict[str, Cell]:
        return {
            "runs": self.runs,
            "state_mean_bytes": self.sizes.mean,
            "state_max_bytes": self.sizes.percentile(100),
            "state_changes": self.changes.total,
            "history_max_messages": self.lengths.percentile(100),
            "history_growth_p50": self.growth.percentile(50),
            "history_growth_max": self.growth.percentile(100),
        }


class _Artifacts(msgspec.Struct):
    """These figures say what one agent has made."""

    runs: int = 0
    count: Sum = field(default_factory=Sum)
    size: Sum = field(default_factory=Sum)
    types: set[str] = field(default_factory=set)

    def add(self, run: Span) -> None:
        self.runs += 1
        self.count.add(stated(run, names.ARTIFACTS))
        self.size.add(stated(run, names.ARTIFACT_BYTES))
        types = run.attributes.get(names.ARTIFACT_TYPES)
        if isinstance(types, list | tuple):
            self.types.update(map(str, types))

    def cells(self) -> dict[str, Cell]:
        return {
            "runs": self.runs,
            "artifacts": self.count.figure,
            "bytes": self.size.figure,
            "types": " ".join(sorted(self.types)) or None,
        }


class RunStatistics:
    """These statistics count each run in the tables for which it states anything."""

    def __init__(self) -> None:
        self._latency: defaultdict[tuple[Group, str], _Latency] = defaultdict(_Latency)
        self._state: defaultdict[tuple[Group, str], _State] = defaultdict(_State)
        self._artifacts: defaultdict[tuple[Group, str], _Artifacts] = defaultdict(_Artifacts)

    def add(self, tree: SpanTree) -> None:
        run = tree.round
        if run is None:
            return
        key = (tree.group, tree.agent)
        if run.timed and _states_any(run, names.TIME_TO_FIRST_EVENT_MS, names.TIME_TO_FIRST_TOOL_CALL_MS):
            self._latency[key].add(run)
        if _states_any(run, names.STATE_BYTES, names.STATE_CHANGES, names.HISTORY_GROWTH):
            self._state[key].add(run)
        if _states_any(run, names.ARTIFACTS):
            self._artifacts[key].add(run)

    def tables(self) -> Iterator[Table]:
        title = "Latency: from the start of a run"
        yield Table("latency", title, _LATENCY_COLUMNS, _rows(self._latency), bar=["first_event_p50_ms"])
        yield Table("state", "State and history", _STATE_COLUMNS, _rows(self._state))
        yield Table("artifacts", "Artifacts", _ARTIFACT_COLUMNS, _rows(self._artifacts))


def _states_any(run: Span, *attributes: str) -> bool:
    return any(attribute in run.attributes for attribute in attributes)


def _rows(figures_by_agent: Mapping[tuple[Group, str], _Latency | _State | _Artifacts]) -> list[Row]:
    rows = [Row(group, {"agent": agent, **figures.cells()}) for (group, agent), figures in figures_by_agent.items()]
    return largest_first(rows, "runs")
