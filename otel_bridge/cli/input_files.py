"""The commands that read files share these steps, which tell the user about whatever was left out."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from otel_bridge.cli.filters import named_agents
from otel_bridge.cli.messages import say, say_some, warn
from otel_bridge.extension.source import Source
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.filters import Filters
from otel_bridge.privacy.level import Level
from otel_bridge.reading.inputs import history_paths, no_history_error, open_inputs
from otel_bridge.settings.load import Settings
from otel_bridge.sources.registry import agent_names, load_source
from otel_bridge.views.text import counted

if TYPE_CHECKING:
    from otel_bridge.extension.jobs import EndOfInput
    from otel_bridge.reading.batches import Reading
    from otel_bridge.reading.planning import Plan


def chosen_agents(arguments: Namespace) -> list[Source]:
    """Return the agents of `--agent`, or all agents. Their histories are read where no path is named."""
    if getattr(arguments, "mapping", None) is not None and not arguments.paths:
        raise BridgeError("--mapping describes a log of your own. Name its files or its folder too.")
    return [load_source(name) for name in named_agents(arguments) or agent_names()]


def paths_or_histories(arguments: Namespace, agents: Sequence[Source]) -> list[str]:
    """Return the paths that the user named, or else the histories of these agents. Raise BridgeError if none exists."""
    paths: list[str] = arguments.paths or history_paths(agents)
    if not paths:
        raise no_history_error(agents)
    return paths


@contextmanager
def input_files(
    paths: Sequence[str], *, may_be_empty: bool = False, quietly: bool = False
) -> Iterator[list[InputFile]]:
    """Yield the files behind the paths. A history may be empty without a warning where the archive stands in."""
    with open_inputs(paths, may_be_empty=may_be_empty) as inputs:
        for message in () if quietly else inputs.warnings:
            warn(message)
        yield inputs.files


def make_reading(settings: Settings, level: Level, end_of_input: "EndOfInput", filters: Filters) -> "Reading":
    """Say how to read, from the settings and the filters."""
    from otel_bridge.files.repositories import RepositoryCache
    from otel_bridge.pipeline.configuration import options_from, policy_from
    from otel_bridge.reading.batches import Reading

    options = replace(options_from(settings, level), find_repository=RepositoryCache().find)
    return Reading(options, policy_from(settings, level), end_of_input, filters)


def plan_jobs(files: Sequence[InputFile], arguments: Namespace, settings: Settings) -> "Plan":
    """Plan the jobs, and warn of the files that were skipped."""
    from otel_bridge.reading.planning import plan

    planned = plan(files, arguments.format, settings.zone, arguments.mapping)
    warn_of_skipped_files(planned)
    return planned


def warn_of_skipped_files(planned: "Plan") -> None:
    """Name the files that are empty or in no known format."""
    from otel_bridge.reading.planning import accepted_formats

    if planned.foreign:
        warn(f"skipped {counted(len(planned.foreign), 'file')} in no format that otel-bridge reads:")
        say_some([f"{other.file.label}: {other.description}" for other in planned.foreign], most=3)
        if not planned.jobs:
            say(accepted_formats())
    if planned.empty:
        warn(f"skipped {counted(len(planned.empty), 'empty file')}, such as {planned.empty[0].label}")
