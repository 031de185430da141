"""OpenCode's history is one database, with the shape that `working_database` gives it.

The dense history is four recorded sessions, repeated with new ids and times, and longer results.
"""

import random
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from itertools import count
from pathlib import Path

from benchmarks.agent_setups import AgentSetup
from benchmarks.templates import FIRST_DAY, Filler
from benchmarks.working_database import ROUNDS_PER_SESSION, RoundWriter
from otel_bridge.sources.registry import find_live
from tests.sources.opencode.making import Writer, default_database, recently_ms
from tests.sources.opencode.stores import query

CASES = ("failing_command", "parallel_subagents", "auto_compaction", "permission_prompt")
SESSION_BYTES = 2.5e6
ROUNDS = 40

_PROJECTS = 12
_SIZE_OF_SESSION = """
SELECT sum(length(data)) FROM (
    SELECT data FROM message WHERE session_id = :id UNION ALL SELECT data FROM part WHERE session_id = :id
)
"""
_BETWEEN_COPIES_MS = 300_000
_ID_OR_TIME = re.compile(r"(\b(?:ses|msg|prt)_\w{26}|\b179\d{10}\b)")
_JSON_LOADS = """
import json, sqlite3
connection = sqlite3.connect(".local/share/opencode/opencode.db")
for table in ("message", "part"):
    for (data,) in connection.execute(f"SELECT data FROM {table}"):
        json.loads(data)
"""


class _Recording:
    """Holds the rows of one recorded database, and makes copies of them."""

    def __init__(self, case: str) -> None:
        self._sessions = query(case, "SELECT id, parent_id, time_created FROM session ORDER BY time_created")
        self._messages = query(case, "SELECT * FROM message")
        self._parts = [(*row[:-1], _with_padding_slots(row[-1])) for row in query(case, "SELECT * FROM part")]

    def copy_into(self, main: Writer, serial: int, chance: random.Random) -> int:
        """Add the rounds to a session, and return the size of their records."""
        main_id, _, created_ms = self._sessions[0]
        shift_ms = main.wait(_BETWEEN_COPIES_MS / 1000) - created_ms

        def renew(value: str | int) -> str | int:
            if isinstance(value, int):
                return value + shift_ms
            return _ID_OR_TIME.sub(lambda match: new_value(match[0]), value)

        def new_value(old: str) -> str:
            if old.isdecimal():
                return str(int(old) + shift_ms)
            return main.id if old == main_id else f"{old[:4]}{serial:08x}{old[8:26]}"

        for key, parent, time_ms in self._sessions[1:]:
            times = {"created": renew(time_ms), "updated": renew(time_ms)}
            main.store.put_session(main.info | {"id": renew(key), "parentID": renew(parent), "time": times})
        messages = [tuple(map(renew, row)) for row in self._messages]
        parts = []
        for *columns, data in self._parts:
            filler = Filler("", serial, timedelta(), chance)
            parts.append((*map(renew, columns), filler.fill(re.split("(@padding1@)", str(renew(data))))))
        main.store.connection.executemany("INSERT INTO message VALUES (?, ?, ?, ?, ?)", messages)
        main.store.connection.executemany("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", parts)
        return sum(len(str(row[-1])) for row in messages + parts)


def _with_padding_slots(data: str) -> str:
    """Put a slot before a tool's output, and before the copy of it that OpenCode keeps for its own display."""
    return re.sub(r'("output":"|"path":"[^"]*","text":")', r"\1@padding1@", data)


def make_history(home: Path, megabytes: float) -> None:
    chance = random.Random(0)
    start_ms = int(FIRST_DAY.timestamp() * 1000)
    size = 0
    with closing(default_database(home)) as database:
        while size < megabytes * 1e6:
            database.connection.execute("BEGIN")
            session = Writer(database, start_ms, directory=f"/home/dev/project-{chance.randrange(_PROJECTS)}")
            rounds = RoundWriter(session, chance)
            rounds.add_round()
            while chance.random() > 1 / ROUNDS_PER_SESSION:
                rounds.add_round()
            database.connection.execute("COMMIT")
            size += database.connection.execute(_SIZE_OF_SESSION, {"id": session.id}).fetchone()[0]
            start_ms = session.wait(3600)


def make_dense_history(home: Path, megabytes: float) -> None:
    recordings = [_Recording(case) for case in CASES]
    chance = random.Random(0)
    serials = count()
    with closing(default_database(home)) as database:
        for _ in range(round(megabytes * 1e6 / SESSION_BYTES)):
            database.connection.execute("BEGIN")
            session = Writer(database, int(FIRST_DAY.timestamp() * 1000))
            size = 0
            while size < SESSION_BYTES:
                serial = next(serials)
                size += recordings[serial % len(recordings)].copy_into(session, serial, chance)
            database.connection.execute("COMMIT")


def hook_line(home: Path) -> str:
    """Return the command that the plugin starts. The plugin does not wait for it, and needs no shell."""
    live = find_live("opencode")
    (command,) = live.open_hook_file(home / ".config" / "opencode" / "plugins" / "otel-bridge.js").commands()
    return f'{shlex.join(command)} "$PPID"'


def payloads(home: Path) -> Iterator[dict[str, object]]:
    with closing(default_database(home)) as database:
        session = Writer(database, recently_ms())
        for _ in range(ROUNDS):
            session.prompt()
            yield session.event("session.busy")
            session.call(exit=0)
            session.say()
            yield session.event("session.idle")


SETUP = AgentSetup(
    "opencode",
    make_history,
    [sys.executable, "-c", _JSON_LOADS],
    hook_line,
    payloads,
    make_dense_history=make_dense_history,
)
