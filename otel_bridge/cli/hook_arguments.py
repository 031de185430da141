"""These are the flags with which `install`, `uninstall` and `status` choose agents and their hook files."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from otel_bridge.cli.arguments import ALL_AGENTS, add_agent_argument
from otel_bridge.cli.messages import warn
from otel_bridge.extension.live import InstallLevel, Live
from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.registry import DEFAULT_AGENT, agent_names, find_live
from otel_bridge.views.text import listed

PROBE_SECONDS = 2.5  # enough for a TLS handshake across the world, and short enough for a command that a person awaits


def add_live_agent_argument(parser: ArgumentParser, default: str) -> None:
    add_agent_argument(parser, [live.name for live in live_agents([ALL_AGENTS])], default)


def add_hook_file_arguments(parser: ArgumentParser) -> None:
    add_live_agent_argument(parser, DEFAULT_AGENT)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--settings", type=Path, metavar="FILE", help="this file (default: your user settings)")
    where.add_argument("--project", action="store_true", help="the shared settings of the project in this folder")
    where.add_argument("--local", action="store_true", help="your own settings for the project in this folder")
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")


def live_agents(names: Sequence[str]) -> list[Live]:
    """Return each of the named agents that can be traced live, once."""
    if ALL_AGENTS in names:
        names = agent_names()
    found = [find_live(name) for name in dict.fromkeys(names)]
    return [live for live in found if live is not None]


def named_file(arguments: Namespace) -> tuple[Live, Path] | None:
    """Return the file of `--settings`, with the agent that it belongs to."""
    if arguments.settings is None:
        return None
    agents = live_agents(arguments.agent or [DEFAULT_AGENT])
    if len(agents) > 1:
        raise BridgeError("--settings names the file of one agent, so name that one with --agent.")
    return agents[0], arguments.settings.expanduser().absolute()


def chosen_hook_files(arguments: Namespace) -> list[tuple[Live, Path]]:
    """Return each chosen agent with its hook file. One that has none at the chosen level is left out with a warning."""
    if named := named_file(arguments):
        return [named]
    level = _level_of(arguments)
    agents = live_agents(arguments.agent or [DEFAULT_AGENT])
    chosen = []
    for live in agents:
        path = live.hook_paths().get(level)
        if path is not None:
            chosen.append((live, path.absolute()))
        elif len(agents) > 1:
            warn(f"{live.title} has no {level} settings, so it is left out.")
    if not chosen:
        titles = listed((live.title for live in agents), "or")
        raise BridgeError(f"there are no {level} settings for {titles}. Name a file with --settings.")
    return chosen


def agent_flag(agent: str) -> str:
    """Return the flag that a command in a message needs for this agent, with a space before it."""
    return "" if agent == DEFAULT_AGENT else f" --agent {agent}"


def _level_of(arguments: Namespace) -> InstallLevel:
    if arguments.project:
        return InstallLevel.PROJECT
    if arguments.local:
        return InstallLevel.LOCAL
    return InstallLevel.USER
