"""This module describes each stored session as an input of its own, so that only those that have changed are read.

A session has changed when one of its messages has. Parts change before their message is complete, and work that is open
is read again in any case. This runs for every command, so it loads no assembler and reads no message.
"""

import os
from contextlib import closing, suppress

from otel_bridge.files.databases import ReadOnlyDatabase
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.times import MILLISECOND

TABLES = ("session", "message", "part")  # The same database has tables with credentials.

_BYTES_PER_MESSAGE = 8000  # with its parts; this only shares out the work and moves the progress bar
_CHANGES = """
    SELECT session_id, count(*), max(message.time_updated) FROM message JOIN session ON session.id = session_id
    GROUP BY session_id
"""


def database_entries(file: InputFile) -> list[InputFile] | None:
    """Return an entry for each session that has messages, or None if this cannot be read as OpenCode's database."""
    try:
        with closing(ReadOnlyDatabase(file.path, TABLES)) as database, database.snapshot() as connection:
            connection.execute("SELECT message_id, data FROM part LIMIT 0")
            rows = connection.execute(_CHANGES).fetchall()
    except OSError:
        return None
    return [
        file.with_entry(key.decode(errors="replace"), count * _BYTES_PER_MESSAGE, updated_ms * MILLISECOND)
        for key, count, updated_ms in rows
    ]


def storage_entry(file: InputFile, storage: str) -> InputFile:
    """Give the file of a session the size and the time of its messages."""
    session_id = os.path.basename(file.path).removesuffix(".json")
    times = []
    with suppress(OSError), os.scandir(os.path.join(storage, "message", session_id)) as listing:
        times = [entry.stat().st_mtime_ns for entry in listing]
    size = file.size + len(times) * _BYTES_PER_MESSAGE
    return file._replace(size=size, modified_ns=max([file.modified_ns, *times]))
