"""This module describes each stored session as an input of its own, so that only those that have changed are read.

A session has changed when one of its messages has. Parts change before their message is complete, and work that is open
is read again in any case. This runs for every command, so it loads no assembler and reads no message.
"""

import os
from contextlib import closing, suppress

from otel_bridge.files.databases import ReadOnlyDatabase
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.times import MILLISECOND

# The same database has tables with credentials. The last of these only lists the tables.
TABLES = ("session", "message", "part", "sqlite_master")
VERSION_2 = "sessions-of-version-2"  # This entry stands for all that is in the tables of OpenCode 2.

# Published sessions have this much for a message with its parts. It shares out the work and moves the progress bar.
_BYTES_PER_MESSAGE = 15_000
_CHANGES = """
    SELECT session_id, count(*), max(message.time_updated) FROM message JOIN session ON session.id = session_id
    GROUP BY session_id
"""


def database_entries(file: InputFile) -> list[InputFile] | None:
    """Return an entry for each session that has messages, or None if this cannot be read as OpenCode's database."""
    try:
        with closing(ReadOnlyDatabase(file.path, TABLES)) as database, database.snapshot() as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            has_version_1 = tables >= {b"session", b"message", b"part"}
            rows = connection.execute(_CHANGES).fetchall() if has_version_1 else []
    except OSError:
        return None
    entries = [
        file.with_entry(key.decode(errors="replace"), count * _BYTES_PER_MESSAGE, updated_ms * MILLISECOND)
        for key, count, updated_ms in rows
    ]
    if b"session_v2" in tables:
        return [*entries, file.with_entry(VERSION_2, 1, file.modified_ns)]
    return entries if has_version_1 else None


def storage_entry(file: InputFile, storage: str) -> InputFile:
    """Give the file of a session the size and the time of its messages."""
    session_id = os.path.basename(file.path).removesuffix(".json")
    times = []
    with suppress(OSError), os.scandir(os.path.join(storage, "message", session_id)) as listing:
        times = [entry.stat().st_mtime_ns for entry in listing]
    size = file.size + len(times) * _BYTES_PER_MESSAGE
    return file._replace(size=size, modified_ns=max([file.modified_ns, *times]))
