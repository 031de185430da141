"""This module fills the page's template."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from otel_bridge import __version__
from otel_bridge.model.span import Kind
from otel_bridge.privacy.level import Level
from otel_bridge.views.explain.diagnosis import Diagnosis
from otel_bridge.views.explain.explanation import Explanation
from otel_bridge.views.explain.overview import Overview, cost_in_words
from otel_bridge.views.glyphs import UNICODE
from otel_bridge.views.page.chart import draw_context
from otel_bridge.views.page.rounds import anchor_of, lay_out_round
from otel_bridge.views.show.captions import FIGURE_TITLES
from otel_bridge.views.text import counted, escape_controls, short_id
from otel_bridge.views.traces import Trace

_LABELS = "names of projects, branches, tools, programs and models"
TEXT_NOTICES = {
    Level.NONE: f"This page holds no prompts, commands, paths or results. It has the {_LABELS}.",
    Level.SUMMARY: (
        f"This page holds one line of each prompt, command, path and error, and the {_LABELS}. "
        "Secrets in known forms are masked."
    ),
    Level.FULL: (
        "This page holds whole prompts, replies, arguments and results, with the contents of files. "
        "Secrets in known forms are masked."
    ),
}
_MOST_OPEN_ROUNDS = 3
_OPEN_FINDINGS = 10


class _Finding(NamedTuple):
    """This is a finding as the page words it."""

    rule: str
    cost: str
    evidence: str
    advice: str
    trace: str
    span: str
    anchor: str  # This is empty if the span is not on the page.


def render_page(
    explanation: Explanation, traces: Sequence[Trace], level: Level, zone: tzinfo | None, now_ns: int
) -> str:
    """Return the page. `level` says which text the explanation and the traces were read with."""
    overview = Overview(explanation, UNICODE, zone)
    chart = overview.context_chart()
    rounds = [lay_out_round(trace, zone, now_ns) for trace in traces]
    anchors = {row.anchor for each in rounds for row in each.rows}
    left_out = explanation.rounds - sum(span.kind == Kind.ROUND for trace in traces for span in trace.spans.values())
    return (
        _environment()
        .get_template("page.html")
        .render(
            heading=overview.heading(),
            text_notice=TEXT_NOTICES[level],
            breakdowns=overview.breakdowns(),
            chart=draw_context(chart.points) if chart else None,
            chart_caption=chart.caption if chart else "",
            findings=[_finding(diagnosis, anchors) for diagnosis in explanation.diagnoses()],
            top=_OPEN_FINDINGS,
            column_titles=FIGURE_TITLES,
            rounds=rounds,
            rounds_are_open=len(rounds) <= _MOST_OPEN_ROUNDS,
            rounds_left_out=counted(left_out, "round") if left_out > 0 else "",
            version=__version__,
        )
    )


def _finding(diagnosis: Diagnosis, anchors: set[str]) -> _Finding:
    address = diagnosis.spans[0]
    anchor = anchor_of(address.trace_id, address.span_id)
    return _Finding(
        rule=diagnosis.rule,
        cost=cost_in_words(diagnosis),
        evidence=diagnosis.evidence,
        advice=diagnosis.advice,
        trace=short_id(address.trace_id.hex()),
        span=address.span_id.hex(),
        anchor=anchor if anchor in anchors else "",
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=_without_controls,
    )
    environment.filters["lines"] = _lines
    return environment


def _without_controls(value: object) -> object:
    """Show the characters that would reorder or hide the text around them, as a terminal view does."""
    return value if isinstance(value, Markup) else escape_controls(value)


def _lines(text: str) -> Markup:
    """Escape text, but keep its line breaks and indentation."""
    return Markup("\n").join(escape_controls(line.expandtabs(4)) for line in text.splitlines())
