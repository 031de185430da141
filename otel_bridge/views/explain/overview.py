"""This module puts an explanation's figures into words, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Mapping
from datetime import tzinfo
from typing import NamedTuple

from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.explain.conversations import ContextPoint
from otel_bridge.views.explain.diagnosis import Diagnosis, ExplainRule
from otel_bridge.views.explain.explanation import Explanation
from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.report.figures import Figure
from otel_bridge.views.text import clock, compact, counted, dollars, duration, short_id

_PART_TITLES = {
    "model_ms": "model",
    "tools_ms": "tools",
    "people_ms": "people",
    "hooks_ms": "hooks",
    "other_ms": "other",
}
_RULE_OF_PART = {
    "tools_ms": ExplainRule.SLOW_CALL,
    "people_ms": ExplainRule.LONG_WAIT,
    "hooks_ms": ExplainRule.SLOW_HOOK,
}
_MOST_NAMED = 3
_FEWEST_POINTS = 3  # A chart of fewer model calls shows nothing.


class Share(NamedTuple):
    """This is one part of the time or of the cost."""

    title: str
    amount: str
    fraction: float
    detail: str = ""


class Breakdown(NamedTuple):
    """A breakdown says where the time or the money went."""

    title: str
    total: str
    shares: list[Share]
    footnote: str = ""


class ContextChart(NamedTuple):
    """This is what a chart of the context shows."""

    caption: str
    points: list[ContextPoint]


class Overview:
    """Words an explanation. What it returns may hold users' text, which the caller must escape."""

    def __init__(self, explanation: Explanation, glyphs: Glyphs, zone: tzinfo | None) -> None:
        self._explanation = explanation
        self._glyphs = glyphs
        self._zone = zone

    def heading(self) -> str:
        """Say which rounds are explained."""
        explanation = self._explanation
        sessions = explanation.sessions
        parts = [counted(explanation.rounds, "round")]
        if len(sessions) > 1:
            parts[0] += f" in {counted(len(sessions), 'session')}"
        elif sessions and sessions[0]:
            parts[0] += f" of session {short_id(sessions[0])}"
        for names, noun in ((explanation.agents, "agent"), (explanation.projects, "project")):
            if names:
                parts.append(", ".join(sorted(names)) if len(names) <= _MOST_NAMED else counted(len(names), noun))
        if explanation.first_ns:
            first_day, first_time = clock(explanation.first_ns, self._zone).split()
            last_day = clock(explanation.last_ns, self._zone).split()[0]
            parts.append(f"{first_day} {first_time}" if first_day == last_day else f"{first_day} to {last_day}")
        return f" {self._glyphs.dot} ".join(parts)

    def breakdowns(self) -> list[Breakdown]:
        """Return where the time went and where the money went, as far as each is known."""
        return [breakdown for breakdown in (self._time(), self._money()) if breakdown is not None]

    def context_chart(self) -> ContextChart | None:
        """Return how the context grew, unless there were too few model calls to tell."""
        points = self._explanation.context_growth()
        if len(points) < _FEWEST_POINTS:
            return None
        caption = f"tokens over {counted(len(points), 'model call')}"
        sessions = self._explanation.sessions
        if len(sessions) > 1:
            caption += f" of session {short_id(sessions[0])}, the most expensive"
        return ContextChart(caption, points)

    def _time(self) -> Breakdown | None:
        total = self._explanation.time.figure
        if total is None or not total.value:
            return None

        figures = {name: part.figure for name, part in self._explanation.time_parts.items()}
        known = {name: figure for name, figure in figures.items() if figure is not None and figure.value >= 1}
        shares = []
        for name, figure in sorted(known.items(), key=lambda item: item[1].value, reverse=True):
            amount = self._marked(figure, milliseconds(figure.value))
            shares.append(Share(_PART_TITLES[name], amount, _fraction(figure, total), self._largest_in(name)))
        return Breakdown("Time", self._marked(total, milliseconds(total.value)), shares)

    def _largest_in(self, part: str) -> str:
        """Name the commands, hooks or waits that took the most of one part of the time."""
        totals = self._explanation.delays.total_ms
        groups = Counter({label: ms for (rule, label), ms in totals.items() if rule is _RULE_OF_PART.get(part)})
        return ", ".join(f"{label} {milliseconds(ms)}" for label, ms in groups.most_common(_MOST_NAMED))

    def _money(self) -> Breakdown | None:
        spending = self._explanation.spending
        total = spending.total.figure
        if total is None or not total.value:
            return None

        heading = self._dollars(total)
        if in_subagents := spending.in_subagents.figure:
            heading += f", of which {self._dollars(in_subagents)} in subagents"
        parts = sorted(spending.by_kind_of_token().items(), key=lambda item: item[1].value, reverse=True)
        shares = [Share(title, self._dollars(figure), _fraction(figure, total)) for title, figure in parts]
        return Breakdown("Cost", heading, shares, self._listed(spending.by_model()))

    def _listed(self, costs: Mapping[str, Figure]) -> str:
        named = [f"{name} {self._dollars(cost)}" for name, cost in costs.items()]
        if len(named) > _MOST_NAMED:
            named[_MOST_NAMED:] = [f"and {counted(len(named) - _MOST_NAMED, 'more model')}"]
        return ", ".join(named)

    def _dollars(self, figure: Figure) -> str:
        return self._marked(figure, dollars(figure.value))

    def _marked(self, figure: Figure, text: str) -> str:
        if figure.estimate:
            text = f"~{text}"
        return self._glyphs.at_least + text if figure.lower_bound else text


def cost_in_words(diagnosis: Diagnosis) -> str:
    """Say what a finding has cost, as in `3m05s ~$0.42`."""
    parts = []
    if diagnosis.time_ms is not None:
        parts.append(("~" if diagnosis.time_is_estimate else "") + milliseconds(diagnosis.time_ms))
    mark = "~" if diagnosis.cost_is_estimate else ""
    if diagnosis.cost_usd is not None:
        parts.append(mark + dollars(diagnosis.cost_usd))
    elif diagnosis.tokens is not None:
        parts.append(f"{mark}{compact(diagnosis.tokens)} tokens")
    return " ".join(parts)


def milliseconds(value: float) -> str:
    """Format a duration that is given in milliseconds."""
    return duration(value * MILLISECOND)


def _fraction(part: Figure, whole: Figure) -> float:
    return min(part.value / whole.value, 1)
