"""Say why a round, a session or a period was slow or expensive. By default, it explains the latest session."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.filters import add_filter_arguments
from otel_bridge.cli.history import with_history
from otel_bridge.cli.messages import open_console, say
from otel_bridge.cli.page import add_page_arguments, page_level, write_page
from otel_bridge.model.rounds import RoundSummary
from otel_bridge.pipeline.configuration import options_from
from otel_bridge.privacy.level import Level
from otel_bridge.reading.history import History
from otel_bridge.reading.latest import rounds_to_explain
from otel_bridge.settings.load import Settings
from otel_bridge.views.explain.explanation import Explanation, explain_traces
from otel_bridge.views.explain.export import findings_as_json
from otel_bridge.views.explain.terminal import ExplanationView
from otel_bridge.views.glyphs import glyphs_for
from otel_bridge.views.traces import Trace

_DEFAULT_TOP = 5
_MOST_WATERFALLS = 40  # A page with this many real rounds has a few megabytes.


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `explain`."""
    add_input_arguments(parser)
    add_filter_arguments(parser)
    parser.add_argument(
        "--top",
        type=positive_number,
        default=_DEFAULT_TOP,
        metavar="N",
        help=f"list N findings (default: {_DEFAULT_TOP})",
    )
    add_page_arguments(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="write all findings as JSON")
    form.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")


def run(arguments: Namespace) -> int:
    """Run `explain`, and return its exit status."""
    settings = settings_of(arguments)
    level = page_level(arguments)
    explanation, traces = with_history(arguments, settings, lambda history: _explain(history, settings, level))
    if arguments.json:
        print(findings_as_json(explanation.diagnoses()))
    if not explanation.sessions:
        say("No round matches.")
        return 1 if arguments.session or arguments.trace else 0

    if level is not None:
        write_page(arguments.html, explanation, traces, level, settings.zone)
    elif not arguments.json:
        console = open_console()
        view = ExplanationView(console.width, glyphs_for(console.encoding, ascii_only=arguments.ascii), settings.zone)
        console.print(*view.lines(explanation, arguments.top), sep="\n", soft_wrap=True)
    return 0


def _explain(history: History, settings: Settings, level: Level | None) -> tuple[Explanation, list[Trace]]:
    """Return the explanation and, if a page of some level is asked for, the traces that it draws."""
    rounds = rounds_to_explain(history)
    traces = history.traces(rounds, with_text=False) if level is Level.NONE else history.traces_with_summaries(rounds)
    explanation = explain_traces(traces, options_from(settings))
    if level is None:
        return explanation, []

    drawn = history.traces_to_display(_rounds_to_draw(rounds, explanation), level)
    return explanation, [Trace({span.span_id: span for span in spans}) for spans in drawn]


def _rounds_to_draw(rounds: Sequence[RoundSummary], explanation: Explanation) -> list[RoundSummary]:
    """Choose the rounds of the costliest findings, and then the most expensive ones. They keep their order."""
    trace_ids = [diagnosis.spans[0].trace_id for diagnosis in explanation.diagnoses()]
    by_cost = sorted(rounds, key=lambda summary: summary.cost_usd or 0, reverse=True)
    trace_ids += [summary.trace_id for summary in by_cost]
    chosen = set(list(dict.fromkeys(trace_ids))[:_MOST_WATERFALLS])
    return [summary for summary in rounds if summary.trace_id in chosen]
