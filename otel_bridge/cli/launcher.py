"""Set up the scripts that hooks run, and print their folder. Shared hooks call this where `install` has not run."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from otel_bridge.hook.launcher_files import launcher_folder
from otel_bridge.hook.launcher_link import write_link
from otel_bridge.install.shared_launcher import prepare_launcher, shared_state
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.config_file import current_directory
from otel_bridge.settings.folders import HOME_VARIABLE
from otel_bridge.settings.repository import set_by_repository
from otel_bridge.sources.registry import agent_names, find_live, variables_reader

# These decide where config.toml and the state folder are.
_FOLDER_VARIABLES = (HOME_VARIABLE, "HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")


def add_arguments(parser: ArgumentParser) -> None:
    """This command has no flags."""


def run(arguments: Namespace) -> int:
    _refuse_folders_of_a_repository()
    state = shared_state(filter(None, map(find_live, agent_names())))
    prepare_launcher(state)
    # A session that has chosen a home of its own decides nothing for the others.
    if not os.environ.get(HOME_VARIABLE):
        with suppress(BridgeError):  # Without the link, each hook runs this command.
            write_link(state)
    sys.stdout.buffer.write(os.fsencode(launcher_folder(state).as_posix()) + b"\n")
    return 0


def _refuse_folders_of_a_repository() -> None:
    """Raise BridgeError if a repository's config.toml could become that of all the user's later sessions."""
    in_files = set_by_repository(current_directory(), variables_reader())
    for name in _FOLDER_VARIABLES:
        if name in in_files and name in os.environ:
            raise BridgeError(f"a file in the repository sets {name}. Run `otel-bridge launcher` in another folder.")
