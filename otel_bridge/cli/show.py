"""Draw rounds as waterfalls: where the time and the tokens went. Nothing leaves this machine."""

import time
from argparse import ArgumentParser, Namespace

from rich.console import Console

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.input_files import input_files, make_reading, plan_jobs
from otel_bridge.cli.messages import InputWarnings, open_console, say
from otel_bridge.extension.jobs import EndOfInput, Job
from otel_bridge.privacy.level import Level
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.latest import is_large, newest_first, tails
from otel_bridge.settings.load import Settings
from otel_bridge.views.detail.calls import calls_in
from otel_bridge.views.detail.view import DetailView
from otel_bridge.views.glyphs import glyphs_for
from otel_bridge.views.selection import Criteria, Selection
from otel_bridge.views.text import counted
from otel_bridge.views.traces import Trace
from otel_bridge.views.waterfall import Waterfall

_DEFAULT_ROUNDS = 3


def add_arguments(parser: ArgumentParser) -> None:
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
    settings = settings_of(arguments)
    is_bounded = arguments.all or arguments.session or arguments.trace or arguments.call or arguments.since
    last = arguments.last or (None if is_bounded else _DEFAULT_ROUNDS)
    criteria = Criteria(last, arguments.session, arguments.trace, arguments.call, arguments.failed)
    level = Level.FULL if arguments.detail else Level.SUMMARY
    reading = make_reading(arguments, settings, level, EndOfInput(time.time_ns(), preview=True))
    traces = _select(arguments, settings, reading, criteria)
    if not traces:
        say("No round matches." if criteria != Criteria(last) or arguments.since else "The input holds no rounds.")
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


def _select(arguments: Namespace, settings: Settings, reading: Reading, criteria: Criteria) -> list[Trace]:
    selection = Selection(criteria)
    warnings = InputWarnings()
    with input_files(arguments.paths) as files:
        may_skip = is_large(files)
        for group, older_ns in newest_first(files):
            jobs, planning = plan_jobs(group, arguments, settings)
            warnings.note(planning.findings, planning.skipped)
            for job in sorted(jobs, key=_modified_ns, reverse=True):
                if not (may_skip and selection.is_complete_from(_modified_ns(job))):
                    _read(job, reading, criteria, selection, warnings)
            if selection.is_complete_from(older_ns):
                break
    warnings.sum_up()
    return selection.traces()


def _read(job: Job, reading: Reading, criteria: Criteria, selection: Selection, warnings: InputWarnings) -> None:
    if criteria.last is not None:
        for tail, since_ns in tails(job):
            trial = Selection(criteria)
            for batch in reading.batches(tail):
                trial.add(batch.spans)
            if trial.is_complete_from(since_ns):
                selection.add(span for trace in trial.traces() for span in trace.spans.values())
                return
    for batch in reading.batches(job):
        warnings.note(batch.findings, batch.skipped)
        selection.add(batch.spans)
    selection.finish_open()


def _modified_ns(job: Job) -> int:
    return max(file.modified_ns for file in job.files)
