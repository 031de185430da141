"""Run an existing hook with the same input, output and exit status, and make it a span in its round's trace."""

import sys
from argparse import REMAINDER, ArgumentError, ArgumentParser
from collections.abc import Sequence
from contextlib import suppress

from otel_bridge.hook.launcher import wrapping
from otel_bridge.model.errors import BridgeError


def main(argv: Sequence[str]) -> int:
    """Run `wrap` with the words that follow it.

    It has a parser of its own, because argparse reports a mistake with exit status 2, which would block the agent.
    """
    parser = ArgumentParser(
        prog="otel-bridge wrap",
        usage="otel-bridge wrap [--name NAME] [--agent NAME] -- COMMAND...",
        description=__doc__,
        allow_abbrev=False,
        exit_on_error=False,
    )
    parser.add_argument("--name", default="", help="the span's name (default: that of the script or program)")
    parser.add_argument("--agent", default="", metavar="NAME", help="the agent that runs it, as `install` names it")
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="the hook, with its arguments")
    try:
        arguments, unknown = parser.parse_known_args(argv)
    except ArgumentError as error:
        return _run_despite(str(error), argv)
    if unknown:
        option, _, _ = unknown[0].partition("=")  # the value may be a credential
        return _run_despite(f"wrap has no option {option}. Put -- before the hook's command.", argv)

    command = arguments.command
    if command and command[0] == "--":
        del command[0]
    if not command:
        raise BridgeError("name the hook to run, as in: otel-bridge wrap -- python guard.py")
    wrapping.main(_prepared_state(), command, arguments.name, agent=arguments.agent, is_whole_hook=False)
    return 0


def _run_despite(mistake: str, argv: Sequence[str]) -> int:
    """Run the hook untraced after a mistake in our options, so that a guard still guards.

    The mistake is reported only if the hook has nothing to say, since the agent ignores the output of one that fails.
    """
    import subprocess

    command = argv[argv.index("--") + 1 :] if "--" in argv else []
    if command:
        with suppress(OSError):
            hook = subprocess.run(command, stdout=subprocess.PIPE, check=False)
            if hook.returncode or hook.stdout:
                sys.stdout.buffer.write(hook.stdout)
                return hook.returncode
    raise BridgeError(mistake)


def _prepared_state() -> str:
    """Return the state folder, ready for spooling, or nothing. The hook runs whatever is wrong with our own files."""
    with suppress(Exception):
        from otel_bridge.hook.launcher_files import make_ready
        from otel_bridge.settings.folders import config_file, state_folder

        make_ready(state_folder(), config_file())
        return str(state_folder())
    return ""
