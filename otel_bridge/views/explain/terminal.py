"""This module draws an explanation on about one screen."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from rich.text import Text

from otel_bridge.views.explain.chart import CACHE_BREAK_MARK, COMPACTION_MARK, chart_lines
from otel_bridge.views.explain.diagnosis import Diagnosis
from otel_bridge.views.explain.explanation import Explanation
from otel_bridge.views.explain.overview import Breakdown, ContextChart, Overview, Share, cost_in_words, milliseconds
from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.text import dollars, escape_controls, short_id

_BAR_WIDTH = 12
_WIDEST_TEXT = 120  # Longer lines of prose are hard to read.
_INDENT = "   "


class ExplanationView:
    """Draws for a terminal of a given width."""

    def __init__(self, width: int, glyphs: Glyphs, zone: tzinfo | None) -> None:
        self._width = min(width, _WIDEST_TEXT)
        self._glyphs = glyphs
        self._zone = zone

    def lines(self, explanation: Explanation, most_findings: int) -> Iterator[Text]:
        overview = Overview(explanation, self._glyphs, self._zone)
        yield from self._wrapped(overview.heading(), "", "bold")
        for breakdown in overview.breakdowns():
            yield from self._breakdown(breakdown)
        if chart := overview.context_chart():
            yield from self._context(chart)
        yield from self._findings(explanation.diagnoses(), most_findings)

    def _breakdown(self, breakdown: Breakdown) -> Iterator[Text]:
        yield Text()
        yield Text.assemble((f"{breakdown.title} ", "bold"), breakdown.total)
        yield from map(self._share_line, breakdown.shares)
        yield from self._wrapped(breakdown.footnote, "  ", "dim")

    def _share_line(self, share: Share) -> Text:
        bar = self._glyphs.bar * round(share.fraction * _BAR_WIDTH) or self._glyphs.thin_bar
        line = Text(f"  {share.title:<12} {share.amount:>9} {share.fraction:>4.0%} ")
        line.append(f"{bar:<{_BAR_WIDTH}} ", "cyan")
        line.append(escape_controls(share.detail), "dim")
        if line.cell_len > self._width:
            line.truncate(self._width - 1)
            line.append(self._glyphs.ellipsis, "dim")
        line.rstrip()
        return line

    def _context(self, chart: ContextChart) -> Iterator[Text]:
        legend = []
        if any(point.follows_compaction for point in chart.points):
            legend.append(f"{COMPACTION_MARK} compaction")
        if any(point.is_cache_break for point in chart.points):
            legend.append(f"{CACHE_BREAK_MARK} cache break")

        yield Text()
        yield Text.assemble(("Context ", "bold"), escape_controls(chart.caption))
        yield from chart_lines(chart.points, self._width, self._glyphs)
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
                (cost_in_words(diagnosis), "yellow"),
                (f"  trace {short_id(address.trace_id.hex())} span {address.span_id.hex()}", "dim"),
            )
            yield from self._wrapped(diagnosis.evidence, _INDENT, "")
            if diagnosis.advice not in advised:
                advised.add(diagnosis.advice)
                yield from self._wrapped(f"{self._glyphs.arrow} {diagnosis.advice}", _INDENT, "green")

        if len(diagnoses) > most:
            yield from self._wrapped(_sum_of_the_rest(diagnoses[most:]), "", "dim")

    def _wrapped(self, text: str, indent: str, style: str) -> Iterator[Text]:
        text = escape_controls(text).replace("…", self._glyphs.ellipsis)
        for line in textwrap.wrap(text, self._width, initial_indent=indent, subsequent_indent=indent):
            yield Text(line, style)


def _sum_of_the_rest(diagnoses: Sequence[Diagnosis]) -> str:
    parts = []
    for rule, number in Counter(diagnosis.rule for diagnosis in diagnoses).most_common():
        cost_usd = sum(diagnosis.cost_usd or 0 for diagnosis in diagnoses if diagnosis.rule is rule)
        time_ms = sum(diagnosis.time_ms or 0 for diagnosis in diagnoses if diagnosis.rule is rule)
        parts.append(f"{number:,} {rule} (~{dollars(cost_usd) if cost_usd else milliseconds(time_ms)})")
    return f"And {', '.join(parts)}. --top N lists more."
