"""Draw rounds as waterfalls: where the time and the tokens went. Nothing leaves this machine."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.filters import add_filter_arguments, filters_of
from otel_bridge.cli.history import with_history
from otel_bridge.cli.messages import open_console, say
from otel_bridge.cli.page import add_page_arguments, page_level, write_page
from otel_bridge.privacy.level import Level
from otel_bridge.reading.history import History
from otel_bridge.reading.latest import choose_rounds
from otel_bridge.settings.load import Settings
from otel_bridge.views.detail.calls import calls_in
from otel_bridge.views.detail.view import DetailView
from otel_bridge.views.glyphs import glyphs_for
from otel_bridge.views.selection import Criteria
from otel_bridge.views.show.export import write_rounds
from otel_bridge.views.show.waterfall import Waterfall
from otel_bridge.views.text import counted
from otel_bridge.views.traces import Trace

_DEFAULT_ROUNDS = 3


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `show`."""
    add_input_arguments(parser)
    add_filter_arguments(parser)
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument(
        "-n",
        "--last",
        type=positive_number,
        metavar="N",
        help=f"the last N rounds (default: {_DEFAULT_ROUNDS}; all with --since, --session, --trace or --call)",
    )
    how_many.add_argument("--all", action="store_true", help="every round")
    parser.add_argument(
        "--call", metavar="ID", default="", help="the round with this tool call, span or correlation id"
    )
    parser.add_argument("--failed", action="store_true", help="only rounds in which something failed")
    parser.add_argument(
        "--detail", action="store_true", help="each call as a block: arguments, outputs and timing; whole with --call"
    )
    parser.add_argument("--expand", action="store_true", help="every span, also of a long round")
    add_page_arguments(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="write JSON; with --detail, also arguments and results")
    form.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")


def run(arguments: Namespace) -> int:
    """Run `show`, and return its exit status."""
    settings = settings_of(arguments)
    names_an_id = bool(arguments.session or arguments.trace or arguments.call)
    is_bounded = arguments.all or names_an_id or arguments.since
    last = arguments.last or (None if is_bounded else _DEFAULT_ROUNDS)
    criteria = Criteria(arguments.call, arguments.failed)
    level = page_level(arguments) or (Level.FULL if arguments.detail else Level.SUMMARY)
    traces = with_history(arguments, settings, lambda history: _find_traces(history, criteria, last, level))
    now_ns = time.time_ns()
    if arguments.json:
        write_rounds(traces, settings.zone, now_ns, sys.stdout)
    if not traces:
        is_filtered = criteria or filters_of(arguments, settings.zone)
        say("No round matches." if is_filtered else "The input holds no rounds.")
        return 1 if names_an_id else 0
    if arguments.html:
        _write_page(arguments.html, traces, level, settings)
    if arguments.html or arguments.json:
        return 0

    console = open_console()
    glyphs = glyphs_for(console.encoding, ascii_only=arguments.ascii)
    if arguments.detail:
        _print_calls(console, DetailView(glyphs, settings.zone, whole=bool(criteria.call)), traces, criteria)
        return 0
    waterfall = Waterfall(console.width, glyphs, settings.zone, expand=arguments.expand)
    for index, trace in enumerate(traces):
        if index:
            console.line()
        lines = waterfall.lines(trace, criteria, now_ns)
        console.print(*lines, sep="\n", soft_wrap=True)
    return 0


def _write_page(path: Path, traces: list[Trace], level: Level, settings: Settings) -> None:
    # A waterfall in the terminal needs neither the analyses nor the prices, which take time to load.
    from otel_bridge.pipeline.configuration import options_from
    from otel_bridge.views.explain.explanation import explain_traces

    explanation = explain_traces((trace.spans.values() for trace in traces), options_from(settings))
    write_page(path, explanation, traces, level, settings.zone)


def _print_calls(console: Console, detail: DetailView, traces: list[Trace], criteria: Criteria) -> None:
    calls = [call for trace in traces for call in calls_in(trace, criteria)]
    for index, call in enumerate(calls):
        if index:
            console.line()
        console.print(*detail.lines(call), sep="\n", soft_wrap=True)
    if not calls:
        what = "failed call" if criteria.failed else "call"
        say(f"No {what} of a tool, function or model in {counted(len(traces), 'round')}. --all looks at every round.")


def _find_traces(history: History, criteria: Criteria, last: int | None, level: Level) -> list[Trace]:
    traces = history.traces_to_display(choose_rounds(history, criteria, last), level)
    return [Trace.of(spans) for spans in traces]
