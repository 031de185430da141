"""Run an existing hook with the same input, output and exit status, and make it a span in its round's trace."""

from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from otel_bridge.hook.launcher import wrapping
from otel_bridge.model.errors import BridgeError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "otel-bridge wrap [--name NAME] -- COMMAND..."
    parser.add_argument("--name", default="", help="the span's name (default: that of the script or program)")
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="the hook, with its arguments")
    parse = parser.parse_known_args

    def parse_all(*given: Any) -> tuple[Namespace, list[str]]:
        arguments, unknown = parse(*given)
        if unknown:  # the parser of the whole command line would report them, and exit with 2
            _refuse(f"wrap has no option {unknown[0].partition('=')[0]}. Put -- before the hook's command.")
        return arguments, unknown

    parser.error = _refuse  # type: ignore[method-assign, assignment]
    parser.parse_known_args = parse_all  # type: ignore[method-assign, assignment]


def run(arguments: Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        _refuse("name the hook to run, as in: otel-bridge wrap -- python guard.py")
    state = ""
    with suppress(Exception):  # the hook runs, whatever is wrong with our own files
        from otel_bridge.hook.launcher_files import make_ready
        from otel_bridge.settings.folders import config_file, state_folder

        make_ready(state_folder(), config_file())
        state = str(state_folder())
    wrapping.main(state, command, arguments.name)
    return 0


def _refuse(message: str) -> None:
    """In place of argparse's exit status 2, which would block the agent."""
    raise BridgeError(message)
