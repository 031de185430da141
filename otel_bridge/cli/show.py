"""Draw rounds as waterfalls: where the time and the tokens went. Nothing leaves this machine."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from rich.console import Console

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.input_files import input_files, make_reading, plan_jobs
from otel_bridge.cli.messages import InputWarnings, open_console, say
from otel_bridge.extension.jobs import EndOfInput, Job
from otel_bridge.files.discovery import InputFile
from otel_bridge.privacy.level import Level
from otel_bridge.reading.latest import TraceSearch
from otel_bridge.settings.load import Settings
from otel_bridge.views.detail.calls import calls_in
from otel_bridge.views.detail.view import DetailView
from otel_bridge.views.glyphs import glyphs_for
from otel_bridge.views.selection import Criteria
from otel_bridge.views.text import counted
from otel_bridge.views.traces import Trace
from otel_bridge.views.waterfall import Waterfall

_DEFAULT_ROUNDS = 3


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `show`."""
    add_input_arguments(parser)
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument(
        "-n",
        "--last",
        type=positive_number,
        metavar="N",
        help=f"the last N rounds (default: {_DEFAULT_ROUNDS}; all with --since, --session, --trace or --call)",
    )
    how_many.add_argument("--all", action="store_true", help="every round")
    parser.add_argument("--session", metavar="ID", default="", help="the rounds of this session; a prefix will do")
    parser.add_argument("--trace", metavar="ID", default="", help="this trace; a prefix will do")
    parser.add_argument("--call", metavar="ID", default="", help="the round with this tool call or span")
    parser.add_argument("--failed", action="store_true", help="only rounds in which something failed")
    parser.add_argument(
        "--detail", action="store_true", help="each call as a block: arguments, outputs and timing; whole with --call"
    )
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")


def run(arguments: Namespace) -> int:
    """Run `show`, and return its exit status."""
    settings = settings_of(arguments)
    is_bounded = arguments.all or arguments.session or arguments.trace or arguments.call or arguments.since
    last = arguments.last or (None if is_bounded else _DEFAULT_ROUNDS)
    criteria = Criteria(last, arguments.session, arguments.trace, arguments.call, arguments.failed)
    traces = _find_traces(arguments, settings, criteria)
    if not traces:
        is_filtered = criteria != Criteria(last) or arguments.since
        say("No round matches." if is_filtered else "The input holds no rounds.")
        return 1 if criteria.names_an_id else 0

    console = open_console()
    glyphs = glyphs_for(console.encoding, ascii_only=arguments.ascii)
    if arguments.detail:
        _print_calls(console, DetailView(glyphs, settings.zone, whole=bool(criteria.call)), traces, criteria)
        return 0
    waterfall = Waterfall(console.width, glyphs, settings.zone)
    for index, trace in enumerate(traces):
        if index:
            console.line()
        lines = waterfall.lines(trace, criteria.is_named_call)
        console.print(*lines, sep="\n", soft_wrap=True)
    return 0


def _print_calls(console: Console, detail: DetailView, traces: list[Trace], criteria: Criteria) -> None:
    calls = [call for trace in traces for call in calls_in(trace, criteria)]
    for index, call in enumerate(calls):
        if index:
            console.line()
        console.print(*detail.lines(call), sep="\n", soft_wrap=True)
    if not calls:
        what = "failed call" if criteria.failed else "call"
        say(f"No {what} of a tool or function in {counted(len(traces), 'round')}. --all looks at every round.")


def _find_traces(arguments: Namespace, settings: Settings, criteria: Criteria) -> list[Trace]:
    level = Level.FULL if arguments.detail else Level.SUMMARY
    reading = make_reading(arguments, settings, level, EndOfInput(time.time_ns(), preview=True))
    warnings = InputWarnings()

    def plan(files: Sequence[InputFile]) -> list[Job]:
        planned = plan_jobs(files, arguments, settings)
        warnings.note(planned.out)
        return planned.jobs

    with input_files(arguments.paths) as files:
        traces = TraceSearch(reading, criteria, warnings.note).run(files, plan)
    warnings.sum_up()
    return traces
