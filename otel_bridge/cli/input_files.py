"""From the paths on a command line to spans, with a word on whatever was left out."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from otel_bridge.cli.arguments import since_of
from otel_bridge.cli.messages import InputWarnings, say, say_some, warn
from otel_bridge.files.discovery import InputFile, find_files
from otel_bridge.model.errors import BridgeError
from otel_bridge.privacy.level import Level
from otel_bridge.settings.folders import claude_folder
from otel_bridge.settings.load import Settings
from otel_bridge.sources.registry import ACCEPTED
from otel_bridge.views.text import counted

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import EndOfInput, Job
    from otel_bridge.reading.batches import Reading


@contextmanager
def input_files(paths: Sequence[str]) -> Iterator[list[InputFile]]:
    """Files are read more than once, so stdin and other pipes are copied first."""
    if not paths:
        history = claude_folder() / "projects"
        if not history.is_dir():
            raise BridgeError(f"there is no Claude Code history in {history}. Name the files or folders to read.")
        paths = [str(history)]
    with ExitStack() as stack:
        pipes = [p for p in paths if p == "-" or (os.path.exists(p) and not (os.path.isfile(p) or os.path.isdir(p)))]
        files, unreadable = find_files(path for path in paths if path not in pipes)
        for message in unreadable:
            warn(message)
        if not (files or pipes or unreadable):
            warn(f"found no file to read in {', '.join(paths)}")
        yield files + [stack.enter_context(_copy_of(pipe)) for pipe in dict.fromkeys(pipes)]


def make_reading(arguments: Namespace, settings: Settings, level: Level, end_of_input: "EndOfInput") -> "Reading":
    from otel_bridge.assembly.assembler import Options
    from otel_bridge.privacy.content import ContentPolicy
    from otel_bridge.reading.batches import Reading

    options = Options(level, settings.zone, settings.stall_ms, settings.inherit_traceparent)
    policy = ContentPolicy(level, settings.mask, cache_write_name=settings.cache_write_name)
    return Reading(options, policy, end_of_input, since_of(arguments, settings.zone))


def plan_jobs(files: Sequence[InputFile], arguments: Namespace, settings: Settings) -> tuple[list["Job"], "Output"]:
    """The jobs, and what was found wrong while planning them."""
    from otel_bridge.assembly.assembler import Output
    from otel_bridge.reading.planning import plan

    out = Output()
    jobs, foreign, empty = plan(files, out, arguments.format, settings.zone)
    if foreign:
        warn(f"skipped {counted(len(foreign), 'file')} in no format that otel-bridge reads:")
        say_some([f"{found.file.label}: {found.seen}" for found in foreign], most=3)
        if not jobs:
            say(ACCEPTED)
    if empty:
        warn(f"skipped {counted(len(empty), 'empty file')}, such as {empty[0].label}")
    return jobs, out


def read_all(
    arguments: Namespace, settings: Settings, reading: "Reading", warnings: InputWarnings | None
) -> Iterator["Output"]:
    """Everything behind `arguments.paths`, in batches."""
    with input_files(arguments.paths) as files:
        jobs, planning = plan_jobs(files, arguments, settings)
        for batch in (each for part in ([planning], *map(reading.batches, jobs)) for each in part):
            if warnings is not None:
                warnings.note(batch.findings, batch.skipped)
            yield batch
    if warnings is not None:
        warnings.sum_up()


@contextmanager
def _copy_of(pipe: str) -> Iterator[InputFile]:
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory(prefix="otel-bridge-") as folder:
        path = os.path.join(folder, "input")
        try:
            with open(path, "wb") as copy, sys.stdin.buffer if pipe == "-" else open(pipe, "rb") as source:
                shutil.copyfileobj(source, copy)
        except OSError as error:
            raise BridgeError(f"cannot copy {pipe} to {folder}: {error.strerror}") from error
        status = os.stat(path)
        yield InputFile(path, status.st_size, status.st_mtime_ns, True, "<stdin>" if pipe == "-" else pipe)
