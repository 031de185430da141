"""Say why a round, a session or a period was slow or expensive. By default, it explains the latest session."""

from argparse import ArgumentParser, Namespace

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.filters import add_filter_arguments
from otel_bridge.cli.history import with_history
from otel_bridge.cli.messages import open_console, say
from otel_bridge.pipeline.configuration import options_from
from otel_bridge.reading.history import History
from otel_bridge.reading.latest import rounds_to_explain
from otel_bridge.settings.load import Settings
from otel_bridge.views.explain.explanation import Explanation
from otel_bridge.views.explain.export import findings_as_json
from otel_bridge.views.explain.terminal import ExplanationView
from otel_bridge.views.glyphs import glyphs_for

_DEFAULT_TOP = 5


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
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="write all findings as JSON")
    form.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")


def run(arguments: Namespace) -> int:
    """Run `explain`, and return its exit status."""
    settings = settings_of(arguments)
    explanation = with_history(arguments, settings, lambda history: _explain(history, settings))
    if arguments.json:
        print(findings_as_json(explanation.diagnoses()))
    if not explanation.sessions:
        say("No round matches.")
        return 1 if arguments.session or arguments.trace else 0

    if not arguments.json:
        console = open_console()
        view = ExplanationView(console.width, glyphs_for(console.encoding, ascii_only=arguments.ascii), settings.zone)
        console.print(*view.lines(explanation, arguments.top), sep="\n", soft_wrap=True)
    return 0


def _explain(history: History, settings: Settings) -> Explanation:
    explanation = Explanation(options_from(settings))
    for spans in history.traces_with_summaries(rounds_to_explain(history)):
        explanation.add(spans)
    explanation.close()
    return explanation
