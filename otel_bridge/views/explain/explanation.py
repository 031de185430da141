"""An explanation takes spans in, and has the figures and the findings that `explain` shows."""

from collections import defaultdict
from collections.abc import Iterable

from otel_bridge.assembly.assembler import Options
from otel_bridge.model.span import Span
from otel_bridge.views.explain.conversations import ContextAnalysis, ContextPoint
from otel_bridge.views.explain.delays import DelayAnalysis
from otel_bridge.views.explain.diagnosis import Diagnosis, ExplainRule
from otel_bridge.views.explain.loops import find_loops
from otel_bridge.views.explain.spending import CostBreakdown
from otel_bridge.views.report.figures import Sum, elapsed_ms
from otel_bridge.views.report.gathering import SpanTree, TreeGatherer
from otel_bridge.views.report.grouping import Grouping
from otel_bridge.views.report.rounds import parts_of

PEOPLE = "people_ms"


class Explanation:
    """Explains a round, a session or a period. Add its traces in the order of their starts, and then `close` it."""

    def __init__(self, options: Options) -> None:
        self.rounds = 0
        self.first_ns = 0
        self.last_ns = 0
        self.agents: set[str] = set()
        self.projects: set[str] = set()
        self.time = Sum()
        self.time_parts: defaultdict[str, Sum] = defaultdict(Sum)  # The keys are those of the report's `rounds` table.
        self.spending = CostBreakdown(options)
        self.delays = DelayAnalysis()
        self._contexts = ContextAnalysis(options)
        self._loops: list[Diagnosis] = []
        self._gatherer = TreeGatherer(Grouping(), self._count)

    @property
    def sessions(self) -> list[str]:
        """These are the ids of the sessions, the most expensive first."""
        costs = self.spending.by_session
        return sorted(costs, key=lambda session: costs[session], reverse=True)

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._gatherer.add(span)

    def close(self) -> None:
        self._gatherer.close()

    def context_growth(self) -> list[ContextPoint]:
        """Return the context of the most expensive session at each of its model calls."""
        return self._contexts.growth_of(self.sessions[0]) if self.sessions else []

    def diagnoses(self) -> list[Diagnosis]:
        """Return the findings, the costliest first."""
        found = [*self._contexts.diagnoses(), *self._loops, *self.delays.diagnoses()]
        return sorted(found, key=lambda diagnosis: (self._share_of(diagnosis), diagnosis.tokens or 0), reverse=True)

    def _share_of(self, diagnosis: Diagnosis) -> float:
        """Put time and money on one scale: the larger of a finding's shares in all time and in all cost."""
        whole_ms = _value_of(self.time)
        if diagnosis.rule is not ExplainRule.LONG_WAIT:
            whole_ms -= _value_of(self.time_parts.get(PEOPLE))
        whole_usd = _value_of(self.spending.total)
        share_of_time = (diagnosis.time_ms or 0) / whole_ms if whole_ms > 0 else 0
        share_of_cost = (diagnosis.cost_usd or 0) / whole_usd if whole_usd > 0 else 0
        return max(share_of_time, share_of_cost)

    def _count(self, tree: SpanTree) -> None:
        if not tree.spans:
            return
        top = next(iter(tree.spans.values()))
        self.agents.add(tree.agent)
        if tree.project:
            self.projects.add(tree.project)
        if top.timed:
            self.first_ns = min(self.first_ns or top.start_ns, top.start_ns)
            self.last_ns = max(self.last_ns, top.end_ns)

        self.spending.add(tree, top.session)
        self._contexts.add(tree, top.session)
        self._loops += find_loops(tree)
        if tree.round is not None:
            self._count_time(tree, tree.round)

    def _count_time(self, tree: SpanTree, round_span: Span) -> None:
        self.rounds += 1
        whole = elapsed_ms(round_span)
        self.time.add(whole)
        if whole is None:
            return
        parts = parts_of(tree, round_span, whole)
        for name, part in parts.items():
            self.time_parts[name].add(part)
        people = parts.get(PEOPLE)
        self.delays.add(tree, whole.value, people.value if people else 0)


def explain_traces(traces: Iterable[Iterable[Span]], options: Options) -> Explanation:
    """Explain these traces, which are in the order of their starts."""
    explanation = Explanation(options)
    for spans in traces:
        explanation.add(spans)
    explanation.close()
    return explanation


def _value_of(total: Sum | None) -> float:
    figure = total.figure if total else None
    return figure.value if figure else 0
