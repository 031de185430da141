"""Discovery finds the files behind the paths that the user named. It opens none of them."""

import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from otel_bridge import __version__
from otel_bridge.model.errors import BridgeError

# Operating systems and development tools leave these in any folder.
_CLUTTER = frozenset({".git", ".venv", "node_modules", "__pycache__", ".DS_Store", "Thumbs.db", "desktop.ini"})
_MACOS_METADATA_PREFIX = "._"
_DATABASE_SIDE_FILES = ("-wal", "-shm")


class InputFile(NamedTuple):
    """Describes a file as it was when it was found, or one entry of a file that holds many sessions."""

    path: str
    size: int
    modified_ns: int
    named: bool  # The user named it, rather than a folder that holds it.
    label: str  # Messages call it this.
    entry: str = ""  # This is the key of an entry. Its path and its label then end in `#` and that key.

    @property
    def disk_path(self) -> str:
        """Return the path that can be opened, which for an entry is that of the whole file."""
        return self.path.removesuffix(f"#{self.entry}") if self.entry else self.path

    @property
    def is_copy(self) -> bool:
        """Say whether this is a temporary copy of a pipe, which has nothing beside it."""
        return self.path != self.label

    @property
    def fingerprint(self) -> str:
        """Return a text that changes when reading the file again could give something new."""
        return f"{__version__}\0{os.path.abspath(self.path)}\0{self.size}\0{self.modified_ns}"

    def with_entry(self, key: str, size: int, modified_ns: int) -> "InputFile":
        """Describe one entry of this file. Its size may be an estimate, but that or its time must change with it."""
        return InputFile(f"{self.path}#{key}", size, modified_ns, self.named, f"{self.label}#{key}", key)


def is_database_side_file(path: str) -> bool:
    """Say whether this is the log or the index that SQLite keeps beside a database, and reads with it."""
    return path.endswith(_DATABASE_SIDE_FILES) and os.path.isfile(path.rpartition("-")[0])


def file_at(path: str) -> InputFile | None:
    """Describe one file, or return None if there is no regular file at the path."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return InputFile(path, status.st_size, status.st_mtime_ns, named=False, label=path)


class FileCollector:
    """Collects the files under several paths, each once however many links lead to it."""

    def __init__(self, skips: Callable[[str], bool]) -> None:
        self.files: list[InputFile] = []
        self.unreadable: list[str] = []  # Each is a message about a file or folder that was passed over.
        self._skips = skips
        self._seen: set[tuple[int, int] | str] = set()

    def add(self, path: str, *, named: bool = True) -> None:
        """Add a file, or all files under a folder. Raise BridgeError if the path cannot be reached."""
        try:
            status = os.stat(path)
        except OSError as error:
            raise BridgeError(f"cannot read {path}: {error.strerror}") from error
        self._add(path, status, named=named)

    def _add(self, path: str, status: os.stat_result, *, named: bool) -> None:
        # Some network file systems have no inode numbers.
        identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
        if identity in self._seen:
            return
        self._seen.add(identity)

        if stat.S_ISDIR(status.st_mode):
            self._walk(path)
        elif stat.S_ISREG(status.st_mode):
            self.files.append(InputFile(path, status.st_size, status.st_mtime_ns, named, path))

    def _walk(self, folder: str) -> None:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            self.unreadable.append(f"cannot read {folder}: {error.strerror}")
            return

        for entry in entries:
            if entry.name in _CLUTTER or entry.name.startswith(_MACOS_METADATA_PREFIX) or self._skips(entry.path):
                continue
            try:
                status = entry.stat()
            except OSError as error:
                self.unreadable.append(f"cannot read {entry.path}: {error.strerror}")
            else:
                self._add(entry.path, status, named=False)
