"""The commands that read files share these steps, which tell the user about whatever was left out."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from otel_bridge.cli.arguments import since_of
from otel_bridge.cli.messages import say, say_some, warn
from otel_bridge.files.discovery import InputFile
from otel_bridge.privacy.level import Level
from otel_bridge.reading.inputs import history_paths, open_inputs
from otel_bridge.settings.load import Settings
from otel_bridge.sources.registry import agent_names, load_source
from otel_bridge.views.text import counted

if TYPE_CHECKING:
    from otel_bridge.extension.jobs import EndOfInput
    from otel_bridge.reading.batches import Reading
    from otel_bridge.reading.planning import Plan


@contextmanager
def input_files(paths: Sequence[str]) -> Iterator[list[InputFile]]:
    """Yield the files behind the paths. Without paths, they are those of the agents' histories."""
    if not paths:
        paths = history_paths([load_source(name) for name in agent_names()])
    with open_inputs(paths) as inputs:
        for message in inputs.warnings:
            warn(message)
        yield inputs.files


def make_reading(arguments: Namespace, settings: Settings, level: Level, end_of_input: "EndOfInput") -> "Reading":
    """Say how to read, from the command's flags and the settings."""
    from otel_bridge.pipeline.configuration import options_from, policy_from
    from otel_bridge.reading.batches import Reading

    since_ns = since_of(arguments, settings.zone)
    return Reading(options_from(settings, level), policy_from(settings, level), end_of_input, since_ns)


def plan_jobs(files: Sequence[InputFile], arguments: Namespace, settings: Settings) -> "Plan":
    """Plan the jobs, and warn of the files that were skipped."""
    from otel_bridge.reading.planning import accepted_formats, plan

    planned = plan(files, arguments.format, settings.zone)
    if planned.foreign:
        warn(f"skipped {counted(len(planned.foreign), 'file')} in no format that otel-bridge reads:")
        say_some([f"{other.file.label}: {other.description}" for other in planned.foreign], most=3)
        if not planned.jobs:
            say(accepted_formats())
    if planned.empty:
        warn(f"skipped {counted(len(planned.empty), 'empty file')}, such as {planned.empty[0].label}")
    return planned
