"""The paths on a command line become a list of files here."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from otel_bridge.extension.source import Source
from otel_bridge.files.discovery import FileCollector, InputFile, is_database_side_file
from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.registry import all_sources
from otel_bridge.views.text import listed

STDIN = "-"


class Inputs(NamedTuple):
    """Holds the files to read, and a warning about each place that gave none."""

    files: list[InputFile]
    warnings: list[str]


def history_paths(agents: Sequence[Source]) -> list[str]:
    """Return the histories of these agents that exist."""
    return [str(path) for agent in agents for path in agent.history() if path.exists()]


def no_history_error(agents: Sequence[Source]) -> BridgeError:
    """Return the error for a command that was given no path, and has found no history."""
    titles = listed((agent.title for agent in agents), "or")
    places = ", ".join(str(path) for agent in agents for path in agent.history())
    return BridgeError(f"there is no {titles} history in {places}. Name the files or folders to read.")


@contextmanager
def open_inputs(paths: Sequence[str], *, may_be_empty: bool = False) -> Iterator[Inputs]:
    """Find the files behind the paths. Files are read more than once, so stdin and other pipes are copied first."""
    sources = all_sources()

    def skips(path: str) -> bool:
        return is_database_side_file(path) or any(source.skips(path) for source in sources)

    collector = FileCollector(skips)
    pipes = []
    for path in dict.fromkeys(paths):
        if is_pipe(path):
            pipes.append(path)
        elif os.path.isdir(path):
            collector.add(path)
        elif not skips(path):  # A shell pattern such as `folder/*` names a source's other files too.
            collector.add(path)
            for related in _read_with(path, sources):
                collector.add(related, named=False)

    warnings = collector.unreadable
    if paths and not (may_be_empty or collector.files or pipes or warnings):
        warnings = [f"found no file to read in {', '.join(paths)}"]
    with ExitStack() as stack:
        copies = [stack.enter_context(_copy_of(pipe)) for pipe in pipes]
        files = [entry for file in collector.files + copies for entry in _entries_of(file, sources)]
        yield Inputs(files, warnings)


def _entries_of(file: InputFile, sources: Sequence[Source]) -> Sequence[InputFile]:
    for source in sources:
        entries = source.entries(file)
        if entries is not None:
            return entries
    return (file,)


def _read_with(path: str, sources: Sequence[Source]) -> list[str]:
    return [related for source in sources for related in source.read_with(path) if os.path.exists(related)]


def is_pipe(path: str) -> bool:
    """Say whether a path can be read only once."""
    if path == STDIN:
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextmanager
def _copy_of(pipe: str) -> Iterator[InputFile]:
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory(prefix="otel-bridge-") as folder:
        path = os.path.join(folder, "input")
        try:
            with open(path, "wb") as copy, sys.stdin.buffer if pipe == STDIN else open(pipe, "rb") as original:
                shutil.copyfileobj(original, copy)
        except OSError as error:
            raise BridgeError(f"cannot copy {pipe} to {folder}: {error.strerror}") from error
        status = os.stat(path)
        label = "<stdin>" if pipe == STDIN else pipe
        yield InputFile(path, status.st_size, status.st_mtime_ns, named=True, label=label)
