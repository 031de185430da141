"""Sum up history and logs in tables: which tools are slow, what fails, what it costs. Nothing leaves this machine."""

import sys
import time
from argparse import ArgumentParser, Namespace

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.filters import add_filter_arguments, filters_of
from otel_bridge.cli.history import settings_by_directory, uses_archive, with_history
from otel_bridge.cli.input_files import chosen_agents, input_files, make_reading, paths_or_histories
from otel_bridge.cli.messages import open_console, say
from otel_bridge.cli.periods import Periods, periods_of
from otel_bridge.cli.view_warnings import ViewWarnings
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.filters import Filters
from otel_bridge.privacy.level import Level
from otel_bridge.reading.history import History
from otel_bridge.reading.summing import sum_up
from otel_bridge.settings.load import Settings
from otel_bridge.views.glyphs import glyphs_for
from otel_bridge.views.report.changes import for_a_terminal
from otel_bridge.views.report.export import write_csv, write_json
from otel_bridge.views.report.grouping import GROUPINGS, PERIODS
from otel_bridge.views.report.overview import overview_lines
from otel_bridge.views.report.report import DEFAULT_TOP, TABLES, Report
from otel_bridge.views.report.table import Table
from otel_bridge.views.report.terminal import TerminalTables
from otel_bridge.views.text import counted


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `report`."""
    add_input_arguments(parser)
    add_filter_arguments(parser)
    parser.add_argument(
        "--by",
        action="append",
        metavar="NAME",
        help=f"split every table by {', '.join(GROUPINGS)} or any attribute; may be repeated",
    )
    parser.add_argument(
        "--compare", action="store_true", help="set the period (default: the last 7 days) beside the one before it"
    )
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--all", action="store_true", help="every table, with all its rows (default: two screens)")
    which.add_argument(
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
    by = tuple(dict.fromkeys(arguments.by or ()))
    filters = filters_of(arguments, settings.zone)
    periods = None
    if arguments.compare:
        if period := next((name for name in by if name in PERIODS), None):
            raise BridgeError(f"--compare cannot go with --by {period}, since no {period} is in both periods.")
        periods = periods_of(filters, settings.zone)
        filters = periods.widen(filters)

    def new_report() -> Report:
        return Report(by, arguments.top, settings.zone, periods.since_ns if periods else 0)

    if uses_archive(arguments):
        report = with_history(
            arguments, settings, lambda history: _add_history(new_report(), history, settings), filters=filters
        )
    else:
        report = _add_files(new_report(), filters, arguments, settings)

    tables = report.finish(arguments.table or TABLES)
    if models := report.unpriced_models(tables):
        say(f"Costs leave out models that have no known price: {', '.join(models)}.")
    for sentence in report.absences(arguments.table or TABLES, is_asked_for=bool(arguments.table)):
        say(sentence)
    if report.repeats:
        say(f"{counted(report.repeats, 'span')} came again from another input, and counted only once.")
    if not tables:
        wanted = ", ".join(arguments.table or ["any table"])
        if periods:
            say(f"The two periods hold nothing for {wanted}.")
        elif filters:
            say(f"No round that passes the filters has anything for {wanted}.")
        else:
            say(f"The input holds nothing for {wanted}.")

    if arguments.json:
        write_json(tables, sys.stdout, periods.as_json(settings.zone) if periods else None)
    elif arguments.csv:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8")
        write_csv(tables, sys.stdout)
    elif tables:
        _draw(tables, by, periods, arguments, settings)
    return 0


def _add_history(report: Report, history: History, settings: Settings) -> Report:
    history.update()
    return sum_up(history, history.rounds(), report, settings.zone)


def _add_files(report: Report, filters: Filters, arguments: Namespace, settings: Settings) -> Report:
    if "input" in (arguments.by or ()) and arguments.paths:
        for path in dict.fromkeys(arguments.paths):
            report.begin_input(path)
            _read(report, [path], filters, arguments, settings)
    else:
        # Paths are read together where possible, since one session may lie in several.
        _read(report, paths_or_histories(arguments, chosen_agents(arguments)), filters, arguments, settings)
    return report


def _read(report: Report, paths: list[str], filters: Filters, arguments: Namespace, settings: Settings) -> None:
    from otel_bridge.archive.policy import archive_policy, masked_resource
    from otel_bridge.extension.jobs import EndOfInput
    from otel_bridge.reading.routing import run_routed

    preview = EndOfInput(time.time_ns(), preview=True)
    projects = settings_by_directory(arguments)
    warnings = ViewWarnings(arguments, settings)
    with input_files(paths) as files:
        for own_settings, batch in run_routed(
            warnings.plan(files), projects, lambda each: make_reading(each, Level.NONE, preview, filters).batches
        ):
            warnings.note(batch)
            if configured := projects.saved_resource_attributes(own_settings):
                resource = masked_resource(configured, archive_policy(own_settings))
                for span in batch.spans:
                    span.resource = span.resource or resource  # A colleague's export keeps its own.
            report.add(batch.spans)
    warnings.sum_up()


def _draw(
    tables: list[Table], by: tuple[str, ...], periods: Periods | None, arguments: Namespace, settings: Settings
) -> None:
    console = open_console()
    glyphs = glyphs_for(console.encoding, ascii_only=arguments.ascii)
    is_whole = bool(arguments.table or arguments.all)
    if periods:
        console.print(*periods.in_words(settings.zone), "", sep="\n", soft_wrap=True)
        tables = [for_a_terminal(table, every_figure=is_whole) for table in tables]

    if is_whole:
        lines = TerminalTables(console.width, glyphs, rows_per_group=None).lines(tables)
    else:
        lines = overview_lines(tables, by, console.width, glyphs, arguments.top)
    console.print(*lines, sep="\n", soft_wrap=True)
