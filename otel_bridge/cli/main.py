"""This is the command line. A command's module is imported only when it runs, which keeps `--help` and `wrap` quick."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import NoReturn

from otel_bridge import __version__
from otel_bridge.cli.messages import say
from otel_bridge.model.errors import BridgeError
from otel_bridge.views.text import escape_controls

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # at the default of 700, a twentieth of an import goes to the collector
# Each module has `add_arguments(parser)` and `run(arguments) -> int`.
_COMMANDS = {
    "show": ("show", "draw the latest rounds in the terminal"),
    "sessions": ("sessions", "list the sessions, and what each running one is doing"),
    "explain": ("explain", "say why a session was slow or expensive"),
    "import": ("import_", "send history and logs to an OTLP backend, or write them to a file"),
    "report": ("report", "print tables of tools, models, rounds, hooks, streaming and errors"),
    "check": ("check", "list what is broken or out of order in a log"),
    "install": ("install", "add the hooks that trace an agent as it runs"),
    "uninstall": ("uninstall", "take those hooks out again"),
    "run": ("run", "trace one run of an agent, as in CI, with nothing installed"),
    "wrap": ("wrap", "run an existing hook unchanged, as a span"),
    "launcher": ("launcher", "set up the scripts that the hooks of a project or the plugin run"),
    "status": ("status", "say why traces do or do not arrive"),
    "flush": ("flush", "deliver everything that waits, now"),
    "proxy": ("proxy", "trace an AG-UI server from outside"),
    "serve": ("serve", "receive claude-mpm events"),
}
# None of these starts a program of the user's, which would inherit our variables.
_SENDING_COMMANDS = ("import", "install", "status", "flush", "proxy", "serve")


def run() -> int:
    """Run as a program. Its objects live until it ends, which the garbage collector is slow to find out."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if sys.argv[1:2] and sys.argv[1] in _SENDING_COMMANDS:
        # gRPC would print its own account of each failure that the command reports.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    with _loading_prices() if sys.argv[1:2] == ["import"] else nullcontext():
        status = main()
    gc.freeze()
    return status


def _loading_prices() -> AbstractContextManager[None]:
    """Load the price library beside the command's own modules, which take as long, unless its answers are cached."""
    from otel_bridge.pipeline.price_cache import CachedLibrary
    from otel_bridge.pipeline.price_process import price_process
    from otel_bridge.settings.folders import cache_folder

    return price_process() if CachedLibrary(cache_folder()).is_empty() else nullcontext()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="otel-bridge", description="Turn the loose events of AI agents into OpenTelemetry traces."
    )
    parser.add_argument("--version", action="version", version=f"otel-bridge {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    try:
        if argv and argv[0] == "wrap":
            from otel_bridge.cli import wrap

            return wrap.main(argv[1:])
        for name, (module_name, purpose) in _COMMANDS.items():
            command = commands.add_parser(name, help=purpose, allow_abbrev=False)
            if argv and argv[0] == name:
                module = import_module(f"otel_bridge.cli.{module_name}")
                command.description = module.__doc__
                module.add_arguments(command)
                command.set_defaults(run=module.run)
        arguments, unknown = parser.parse_known_args(argv)
        if unknown:
            _refuse(commands.choices.get(argv[0], parser), unknown)
        if "run" not in arguments:
            parser.print_help()
            return 0
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BridgeError as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 141
    return status


def _refuse(command: argparse.ArgumentParser, unknown: list[str]) -> NoReturn:
    """Exit with the usage of the command, where argparse would show that of the whole program."""
    from difflib import get_close_matches

    word = unknown[0].partition("=")[0]  # the value may be a credential
    close = get_close_matches(word, re.findall(r"--[a-z-]+", command.format_help()), n=1, cutoff=0.8)
    message = f"unrecognized argument {escape_controls(word)}."
    if close:
        message += f" Did you mean {close[0]}?"
    command.error(message)
