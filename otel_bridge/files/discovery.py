"""Finds the files behind the paths that the user named. Opens none of them."""

import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from otel_bridge import __version__
from otel_bridge.model.errors import BridgeError

SUBAGENTS = "subagents"
# Claude Code keeps long tool output and its notes beside the transcripts.
_SKIPPED_FOLDERS = frozenset({"tool-results", "memory", ".git", ".venv", "node_modules", "__pycache__"})
_SKIPPED_FILES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini", "sessions-index.json"})


class InputFile(NamedTuple):
    path: str
    size: int
    modified_ns: int
    named: bool  # by the user, rather than found in a folder
    label: str  # what messages call it

    @property
    def fingerprint(self) -> str:
        """Changes when reading the file again could give something new."""
        return f"{__version__}\0{os.path.abspath(self.path)}\0{self.size}\0{self.modified_ns}"


class Found(NamedTuple):
    files: list[InputFile]
    unreadable: list[str]  # one message each


def find_files(paths: Iterable[str]) -> Found:
    found = Found([], [])
    seen: set[tuple[int, int] | str] = set()
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            raise BridgeError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
        if stat.S_ISDIR(status.st_mode):
            found.files.extend(_walk(path, seen, found.unreadable))
        elif _is_new(path, status, seen):
            found.files.append(InputFile(path, status.st_size, status.st_mtime_ns, True, path))
            agents = os.path.join(path.removesuffix(".gz").removesuffix(".jsonl"), SUBAGENTS)
            if os.path.isdir(agents):
                found.files.extend(_walk(agents, seen, found.unreadable))
    return found


def _walk(folder: str, seen: set[tuple[int, int] | str], unreadable: list[str]) -> Iterator[InputFile]:
    try:
        if not _is_new(folder, os.stat(folder), seen):
            return
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        unreadable.append(f"cannot read {folder}: {error.strerror}")
        return
    for entry in entries:
        try:
            status = entry.stat()
        except OSError as error:
            unreadable.append(f"cannot read {entry.path}: {error.strerror}")
            continue
        if stat.S_ISDIR(status.st_mode):
            if entry.name not in _SKIPPED_FOLDERS:
                yield from _walk(entry.path, seen, unreadable)
        elif entry.name in _SKIPPED_FILES or entry.name.startswith("._"):
            continue
        elif stat.S_ISREG(status.st_mode) and _is_new(entry.path, status, seen):
            yield InputFile(entry.path, status.st_size, status.st_mtime_ns, False, entry.path)


def _is_new(path: str, status: os.stat_result, seen: set[tuple[int, int] | str]) -> bool:
    key = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
    is_new = key not in seen
    seen.add(key)
    return is_new
