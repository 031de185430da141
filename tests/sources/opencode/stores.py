"""These classes write sessions as OpenCode does: into its database, or into the files of its older versions."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.places import RECORDINGS

CASES = RECORDINGS / "opencode"
COLUMNS_OF_THEIR_OWN = ("id", "sessionID", "messageID")


def query(case, sql):
    """Return rows of a recorded database."""
    with closing(sqlite3.connect(f"{(CASES / case / 'opencode.db').as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute(sql).fetchall()


class Database:
    """Holds a database with OpenCode's schema open. Until `close`, all that is written stays in the write-ahead log."""

    def __init__(self, folder, name="opencode.db"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path = self.folder / name
        self.connection = sqlite3.connect(self.path, isolation_level=None)
        self.connection.execute("PRAGMA journal_mode = WAL")
        self.connection.execute("PRAGMA synchronous = OFF")
        schema = query("fork", "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
        self.connection.executescript(f"BEGIN; {'; '.join(sql for (sql,) in schema)}; COMMIT")
        self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def put_session(self, info):
        columns = "id, parent_id, directory, version, time_created, time_updated, project_id, slug, title"
        time = info["time"]
        row = (info["id"], info.get("parentID"), info["directory"], info["version"], time["created"], time["updated"])
        self.connection.execute(f"REPLACE INTO session ({columns}) VALUES (?, ?, ?, ?, ?, ?, '', '', '')", row)

    def put_message(self, info, now_ms):
        row = (info["id"], info["sessionID"], info["time"]["created"], now_ms, _data_of(info))
        self.connection.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", row)

    def put_part(self, part, now_ms):
        row = (part["id"], part["messageID"], part["sessionID"], now_ms, now_ms, _data_of(part))
        self.connection.execute("REPLACE INTO part VALUES (?, ?, ?, ?, ?, ?)", row)

    def close(self):
        self.connection.close()


class Storage:
    """Writes the JSON files of version 1.1."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def put_session(self, info):
        self._write("session", "global", info)

    def put_message(self, info, now_ms):
        self._write("message", info["sessionID"], info)

    def put_part(self, part, now_ms):
        self._write("part", part["messageID"], part)

    def close(self):
        pass

    def _write(self, kind, owner, record):
        path = self.folder / "storage" / kind / owner / f"{record['id']}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record, indent=2))


def _data_of(record):
    data = {key: value for key, value in record.items() if key not in COLUMNS_OF_THEIR_OWN}
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace").decode()
