"""The archive remembers how far, and with which settings, each job has read its files."""

import os
from typing import NamedTuple

from otel_bridge.archive.database import ArchiveFile

TO_READ_AGAIN = ""  # This is the state of a file that holds something which the archive lacks.


class JobRecord(NamedTuple):
    """Describes the last reading of one job."""

    key: str
    directory: str
    how_read: str  # This is a digest of everything apart from the files that could give other spans.
    read_whole_at_ns: int  # If the job went on from a checkpoint, it is read from its start at this time. Else it is 0.
    checkpoint: bytes = b""


class FileRecord(NamedTuple):
    """Describes a file as it was when it was last read."""

    state: str
    job: JobRecord | None  # This lacks its checkpoint. It is None for a file that is in none of our formats.


def file_records(file: ArchiveFile) -> dict[str, FileRecord]:
    """Return the record of each history file by its path."""
    with file.transaction(write=False) as connection:
        jobs = {}
        for key, directory, *rest in connection.execute("SELECT job, directory, how_read, read_whole_at_ns FROM jobs"):
            jobs[key] = JobRecord(key, directory_from(directory), *rest)
        rows = connection.execute("SELECT path, state, job FROM files")
        return {os.fsdecode(path): FileRecord(state, jobs.get(key)) for path, state, key in rows}


def checkpoint_of(file: ArchiveFile, key: str) -> bytes:
    """Return what a job needs to go on where it stopped, or no bytes."""
    with file.transaction(write=False) as connection:
        row = connection.execute("SELECT checkpoint FROM jobs WHERE job = ?", (key,)).fetchone()
    return bytes(row[0]) if row else b""


def stored_directory(directory: str) -> bytes:
    """Encode a directory. It comes from a log, so it may be any text."""
    return directory.encode(errors="surrogatepass")


def directory_from(stored: bytes) -> str:
    """Undo `stored_directory`."""
    return stored.decode(errors="surrogatepass")
