"""List the sessions, the newest first, and say what each running one is doing. Nothing leaves this machine."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from otel_bridge.cli.arguments import add_input_arguments, positive_number, settings_of
from otel_bridge.cli.filters import add_filter_arguments, filters_of
from otel_bridge.cli.history import with_history
from otel_bridge.cli.messages import open_console, say
from otel_bridge.model.errors import BridgeError
from otel_bridge.reading.inputs import is_pipe
from otel_bridge.reading.session_list import SessionList, list_sessions
from otel_bridge.settings.load import Settings
from otel_bridge.views.glyphs import glyphs_for
from otel_bridge.views.sessions.export import sessions_document
from otel_bridge.views.sessions.terminal import SessionsView
from otel_bridge.views.text import counted

_DEFAULT_SESSIONS = 15


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `sessions`."""
    add_input_arguments(parser)
    add_filter_arguments(parser)
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument(
        "-n",
        "--last",
        type=positive_number,
        metavar="N",
        help=f"the last N sessions (default: {_DEFAULT_SESSIONS}; all with --since or --json)",
    )
    how_many.add_argument("--all", action="store_true", help="every session")
    parser.add_argument("--watch", action="store_true", help="keep the list up to date, until Ctrl-C")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="write JSON; with --watch, one line for each change")
    form.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")


def run(arguments: Namespace) -> int:
    """Run `sessions`, and return its exit status."""
    settings = settings_of(arguments)
    if arguments.watch:
        if pipe := next(filter(is_pipe, arguments.paths), None):
            raise BridgeError(f"--watch reads its input again and again, so {pipe} must be a file or a folder.")
        with suppress(KeyboardInterrupt):
            _watch(arguments, settings)
        return 0

    found = _find(arguments, settings)
    if arguments.json:
        print(json.dumps(sessions_document(found.sessions, settings.zone, time.time_ns()), indent=2))
    if not found.sessions:
        say(_nothing_found(arguments, settings))
        return 1 if arguments.session or arguments.trace else 0
    if not arguments.json:
        console = open_console()
        console.print(*_lines(found, console, arguments, settings), sep="\n", soft_wrap=True)
    return 0


def _find(arguments: Namespace, settings: Settings, *, quietly: bool = False) -> SessionList:
    wants_all = arguments.all or arguments.since or (arguments.json and not arguments.watch)
    last = arguments.last or (None if wants_all else _DEFAULT_SESSIONS)
    return with_history(arguments, settings, lambda history: list_sessions(history, last), quietly=quietly)


def _nothing_found(arguments: Namespace, settings: Settings) -> str:
    return "No session matches." if filters_of(arguments, settings.zone) else "The input holds no sessions."


def _lines(found: SessionList, console: Console, arguments: Namespace, settings: Settings) -> Iterator[Text]:
    if not found.sessions:
        yield Text(_nothing_found(arguments, settings))
        return
    glyphs = glyphs_for(console.encoding, ascii_only=arguments.ascii)
    yield from SessionsView(console.width, glyphs, settings.zone, time.time_ns()).lines(found.sessions)
    if found.left_out:
        yield Text(f"and {counted(found.left_out, 'older session')}; --all lists them", "dim")


def _watch(arguments: Namespace, settings: Settings) -> None:
    from rich.live import Live

    from otel_bridge.cli.watching import watch

    console = open_console()
    first = _find(arguments, settings)
    updates = watch(arguments, settings, first, lambda: _find(arguments, settings, quietly=True))
    if console.is_terminal and not console.is_dumb_terminal and not arguments.json:
        with Live(console=console, screen=True, auto_refresh=False) as screen:
            for found in updates:
                screen.update(Text("\n").join(_lines(found, console, arguments, settings)), refresh=True)
        return

    # A pipe or a file gets the list again only when more than the clock has changed.
    previous = None
    for found in updates:
        current = sessions_document(found.sessions, settings.zone, now_ns=0)
        if current != previous and arguments.json:
            print(json.dumps(sessions_document(found.sessions, settings.zone, time.time_ns())), flush=True)
        elif current != previous:
            console.print(*_lines(found, console, arguments, settings), "", sep="\n", soft_wrap=True)
        previous = current
