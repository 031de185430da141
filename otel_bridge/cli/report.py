"""Sum up history and logs in tables: which tools are slow, what fails, what it costs. Nothing leaves this machine."""

import sys
import time
from argparse import ArgumentParser, Namespace

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.filters import add_filter_arguments, filters_of
from otel_bridge.cli.history import settings_by_directory, uses_archive, with_history
from otel_bridge.cli.input_files import chosen_agents, input_files, make_reading, paths_or_histories
from otel_bridge.cli.messages import open_console, say
from otel_bridge.cli.view_warnings import ViewWarnings
from otel_bridge.privacy.level import Level
from otel_bridge.reading.history import History
from otel_bridge.reading.summing import sum_up
from otel_bridge.settings.load import Settings
from otel_bridge.views.glyphs import glyphs_for
from otel_bridge.views.report.export import write_csv, write_json
from otel_bridge.views.report.gathering import GROUPINGS
from otel_bridge.views.report.report import DEFAULT_TOP, TABLES, Report
from otel_bridge.views.report.table import Table
from otel_bridge.views.report.terminal import TerminalTables
from otel_bridge.views.text import counted

_ROWS_SHOWN = 20


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `report`."""
    add_input_arguments(parser)
    add_filter_arguments(parser)
    parser.add_argument("--by", action="append", choices=GROUPINGS, help="split every table; may be repeated")
    parser.add_argument(
        "--table",
        action="append",
        choices=TABLES,
        metavar="NAME",
        help=f"only this table, with all its rows; may be repeated: {', '.join(TABLES)}",
    )
    parser.add_argument(
        "--top",
        type=positive_number,
        default=DEFAULT_TOP,
        metavar="N",
        help=f"how many of the slowest and most expensive rounds (default: {DEFAULT_TOP})",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="write JSON")
    form.add_argument("--csv", action="store_true", help="write CSV, in which the first column names the table")
    form.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")


def run(arguments: Namespace) -> int:
    """Run `report`, and return its exit status."""
    settings = settings_of(arguments)
    if uses_archive(arguments):
        report = with_history(arguments, settings, lambda history: _from_history(history, arguments, settings))
    else:
        report = _from_files(arguments, settings)

    tables = report.finish(arguments.table or TABLES)
    if models := report.unpriced_models(tables):
        say(f"Costs leave out models that have no known price: {', '.join(models)}.")
    for sentence in report.absences(arguments.table or TABLES, is_asked_for=bool(arguments.table)):
        say(sentence)
    if report.repeats:
        say(f"{counted(report.repeats, 'span')} came again from another input, and counted only once.")
    if not tables:
        say(f"The input holds nothing for {', '.join(arguments.table or ['any table'])}.")

    if arguments.json:
        write_json(tables, sys.stdout)
    elif arguments.csv:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")
        write_csv(tables, sys.stdout)
    elif tables:
        _draw(tables, arguments)
    return 0


def _new_report(arguments: Namespace, settings: Settings) -> Report:
    return Report(tuple(dict.fromkeys(arguments.by or ())), arguments.top, settings.zone)


def _from_history(history: History, arguments: Namespace, settings: Settings) -> Report:
    history.update()
    return sum_up(history, history.rounds(), _new_report(arguments, settings), settings.zone)


def _from_files(arguments: Namespace, settings: Settings) -> Report:
    report = _new_report(arguments, settings)
    if "input" in (arguments.by or ()) and arguments.paths:
        for path in dict.fromkeys(arguments.paths):
            report.begin_input(path)
            _read(report, [path], arguments, settings)
    else:
        # Paths are read together where possible, since one session may lie in several.
        _read(report, paths_or_histories(arguments, chosen_agents(arguments)), arguments, settings)
    return report


def _read(report: Report, paths: list[str], arguments: Namespace, settings: Settings) -> None:
    from otel_bridge.extension.jobs import EndOfInput
    from otel_bridge.reading.routing import run_routed

    preview = EndOfInput(time.time_ns(), preview=True)
    filters = filters_of(arguments, settings.zone)
    projects = settings_by_directory(arguments)
    warnings = ViewWarnings(arguments, settings)
    with input_files(paths) as files:
        for _, batch in run_routed(
            warnings.plan(files), projects, lambda each: make_reading(each, Level.NONE, preview, filters).batches
        ):
            warnings.note(batch)
            report.add(batch.spans)
    warnings.sum_up()


def _draw(tables: list[Table], arguments: Namespace) -> None:
    console = open_console()
    glyphs = glyphs_for(console.encoding, ascii_only=arguments.ascii)
    terminal = TerminalTables(console.width, glyphs, None if arguments.table else max(_ROWS_SHOWN, arguments.top))
    console.print(*terminal.lines(tables), sep="\n", soft_wrap=True)
