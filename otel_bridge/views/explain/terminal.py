"""This module draws an explanation on about one screen."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo

from rich.text import Text

from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.explain.chart import CACHE_BREAK_MARK, COMPACTION_MARK, chart_lines
from otel_bridge.views.explain.diagnosis import Diagnosis, ExplainRule
from otel_bridge.views.explain.explanation import Explanation
from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.report.figures import Figure
from otel_bridge.views.text import clock, compact, counted, dollars, duration, escape_controls, short_id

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
_BAR_WIDTH = 12
_WIDEST_TEXT = 120  # Longer lines of prose are hard to read.
_MOST_NAMED = 3
_FEWEST_POINTS = 3  # A chart of fewer model calls shows nothing.
_INDENT = "   "


class ExplanationView:
    """Draws for a terminal of a given width."""

    def __init__(self, width: int, glyphs: Glyphs, zone: tzinfo | None) -> None:
        self._width = min(width, _WIDEST_TEXT)
        self._glyphs = glyphs
        self._zone = zone

    def lines(self, explanation: Explanation, most_findings: int) -> Iterator[Text]:
        yield from self._wrapped(self._heading(explanation), "", "bold")
        yield from self._time(explanation)
        yield from self._money(explanation)
        yield from self._context(explanation)
        yield from self._findings(explanation.diagnoses(), most_findings)

    def _heading(self, explanation: Explanation) -> str:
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

    def _time(self, explanation: Explanation) -> Iterator[Text]:
        total = explanation.time.figure
        if total is None or not total.value:
            return
        yield Text()
        yield Text.assemble(("Time ", "bold"), self._marked(total, _milliseconds(total.value)))
        figures = {name: part.figure for name, part in explanation.time_parts.items()}
        known = {name: figure for name, figure in figures.items() if figure is not None and figure.value >= 1}
        for name, figure in sorted(known.items(), key=lambda item: item[1].value, reverse=True):
            totals = explanation.delays.total_ms
            groups = Counter({label: ms for (rule, label), ms in totals.items() if rule is _RULE_OF_PART.get(name)})
            detail = ", ".join(f"{label} {_milliseconds(ms)}" for label, ms in groups.most_common(_MOST_NAMED))
            yield self._share_line(_PART_TITLES[name], _milliseconds(figure.value), figure, total, detail)

    def _money(self, explanation: Explanation) -> Iterator[Text]:
        spending = explanation.spending
        total = spending.total.figure
        if total is None or not total.value:
            return
        yield Text()
        heading = Text.assemble(("Cost ", "bold"), self._marked(total, dollars(total.value)))
        if in_subagents := spending.in_subagents.figure:
            heading.append(f", of which {self._marked(in_subagents, dollars(in_subagents.value))} in subagents")
        yield heading
        parts = sorted(spending.by_kind_of_token().items(), key=lambda item: item[1].value, reverse=True)
        for title, figure in parts:
            yield self._share_line(title, dollars(figure.value), figure, total, "")
        yield from self._wrapped(self._listed(spending.by_model()), "  ", "dim")

    def _listed(self, costs: Mapping[str, Figure]) -> str:
        named = [f"{name} {self._marked(cost, dollars(cost.value))}" for name, cost in costs.items()]
        if len(named) > _MOST_NAMED:
            named[_MOST_NAMED:] = [f"and {counted(len(named) - _MOST_NAMED, 'more model')}"]
        return ", ".join(named)

    def _share_line(self, title: str, amount: str, part: Figure, whole: Figure, detail: str) -> Text:
        share = min(part.value / whole.value, 1)
        bar = self._glyphs.bar * round(share * _BAR_WIDTH) or self._glyphs.thin_bar
        line = Text(f"  {title:<12} {self._marked(part, amount):>9} {share:>4.0%} ")
        line.append(f"{bar:<{_BAR_WIDTH}} ", "cyan")
        line.append(escape_controls(detail), "dim")
        if line.cell_len > self._width:
            line.truncate(self._width - 1)
            line.append(self._glyphs.ellipsis, "dim")
        line.rstrip()
        return line

    def _context(self, explanation: Explanation) -> Iterator[Text]:
        points = explanation.context_growth()
        if len(points) < _FEWEST_POINTS:
            return
        sentence = f"tokens over {counted(len(points), 'model call')}"
        if len(explanation.sessions) > 1:
            sentence += f" of session {short_id(explanation.sessions[0])}, the most expensive"
        legend = []
        if any(point.follows_compaction for point in points):
            legend.append(f"{COMPACTION_MARK} compaction")
        if any(point.is_cache_break for point in points):
            legend.append(f"{CACHE_BREAK_MARK} cache break")

        yield Text()
        yield Text.assemble(("Context ", "bold"), escape_controls(sentence))
        yield from chart_lines(points, self._width, self._glyphs)
        if legend:
            yield Text(f"        {'   '.join(legend)}", "dim")

    def _findings(self, diagnoses: Sequence[Diagnosis], most: int) -> Iterator[Text]:
        yield Text()
        if not diagnoses:
            yield Text("No findings.", "bold")
            return

        yield Text.assemble(("Findings", "bold"), ", the costliest first (~ marks an estimate)")
        advised = set()
        for number, diagnosis in enumerate(diagnoses[:most], 1):
            address = diagnosis.spans[0]
            yield Text.assemble(
                f"{number}. ",
                (f"{diagnosis.rule}  ", "bold"),
                (self._cost_of(diagnosis), "yellow"),
                (f"  trace {short_id(address.trace_id.hex())} span {address.span_id.hex()}", "dim"),
            )
            yield from self._wrapped(diagnosis.evidence, _INDENT, "")
            if diagnosis.advice not in advised:
                advised.add(diagnosis.advice)
                yield from self._wrapped(f"{self._glyphs.arrow} {diagnosis.advice}", _INDENT, "green")

        if len(diagnoses) > most:
            yield from self._wrapped(_sum_of_the_rest(diagnoses[most:]), "", "dim")

    def _cost_of(self, diagnosis: Diagnosis) -> str:
        parts = []
        if diagnosis.time_ms is not None:
            parts.append(("~" if diagnosis.time_is_estimate else "") + _milliseconds(diagnosis.time_ms))
        mark = "~" if diagnosis.cost_is_estimate else ""
        if diagnosis.cost_usd is not None:
            parts.append(mark + dollars(diagnosis.cost_usd))
        elif diagnosis.tokens is not None:
            parts.append(f"{mark}{compact(diagnosis.tokens)} tokens")
        return " ".join(parts)

    def _marked(self, figure: Figure, text: str) -> str:
        if figure.estimate:
            text = f"~{text}"
        return self._glyphs.at_least + text if figure.lower_bound else text

    def _wrapped(self, text: str, indent: str, style: str) -> Iterator[Text]:
        text = escape_controls(text).replace("…", self._glyphs.ellipsis)
        for line in textwrap.wrap(text, self._width, initial_indent=indent, subsequent_indent=indent):
            yield Text(line, style)


def _milliseconds(value: float) -> str:
    return duration(value * MILLISECOND)


def _sum_of_the_rest(diagnoses: Sequence[Diagnosis]) -> str:
    parts = []
    for rule, number in Counter(diagnosis.rule for diagnosis in diagnoses).most_common():
        cost_usd = sum(diagnosis.cost_usd or 0 for diagnosis in diagnoses if diagnosis.rule is rule)
        time_ms = sum(diagnosis.time_ms or 0 for diagnosis in diagnoses if diagnosis.rule is rule)
        parts.append(f"{number:,} {rule} (~{dollars(cost_usd) if cost_usd else _milliseconds(time_ms)})")
    return f"And {', '.join(parts)}. --top N lists more."
