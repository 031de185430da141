"""A session's origin is what its settings follow from: its working directory and its variables.

The directory is the first that an event names, so a session that changes folders stays in its project. The variables
come with every event, and change when the session is resumed by another process. The worker may hear of both processes
at once, so it keeps each set of variables with the time from which it holds.

The origin is kept in `origins/` while the session is in memory or has work open. It may hold credentials, so no
journal has it. A checkpoint, which stays for a month, has only the part that holds no secret.
"""

import logging
import os
from contextlib import suppress
from enum import IntEnum
from hashlib import blake2b
from pathlib import Path

import msgspec

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.lenient_json import load, to_json
from otel_bridge.extension.live import Live
from otel_bridge.hook.launcher.spooling import OVERWRITTEN_MARK
from otel_bridge.settings.load import PATH_KEYS
from otel_bridge.settings.repository import guarded_names, set_by_repository, without_repository
from otel_bridge.settings.text_files import write_atomically
from otel_bridge.sources.registry import variables_reader
from otel_bridge.worker.journal import SessionJournal, SessionKey, open_sessions
from otel_bridge.worker.processes import environment_of

CHECKPOINT_KEY = "origin"

_FOLDER = "origins"
_PATH_SUFFIXES = tuple(f"_{key.upper()}" for key in PATH_KEYS)

log = logging.getLogger(__name__)


class Witness(IntEnum):
    """Says who has reported a session's variables. Several may report on one session, and the highest is believed."""

    NOBODY = 0  # The first release spooled no variables.
    USERS_HOOK = 1  # Its command line may set variables for that hook alone.
    SDK_PROGRAM = 2  # It may give the agent other variables than it has itself.
    OUR_HOOK = 3


class Period(msgspec.Struct):
    """Holds the variables that a session has from some time on."""

    since_ns: int
    witness: Witness
    reported: dict[str, str]
    variables: dict[str, str]  # These are without what a repository may not set.


class Origin(msgspec.Struct):
    """Holds a session's origin."""

    directory: str = ""
    periods: list[Period] = []
    # This has a digest of each variable that came from a repository. The agent keeps it after the file has changed.
    distrusted: list[str] = []

    def note(self, event: Record, reported: dict[str, str] | None, live: Live) -> bool:
        """Take in what an event says of the session, and return whether its settings may have changed."""
        directory = live.working_directory(event["payload"])
        has_changed = bool(directory) and not self.directory
        self.directory = self.directory or directory

        witness = Witness.NOBODY if reported is None else _witness_of(event)
        is_start = live.identify(event["payload"]).name in live.start_events
        if self.periods and not self._is_news(witness, reported, is_start=is_start):
            return has_changed
        self.periods = [period for period in self.periods if period.witness is not Witness.NOBODY]
        since_ns = event["received_ns"] if self.periods else 0
        variables = self._allowed(reported or {}, directory, event.get("pid"), live.name)
        self.periods.append(Period(since_ns, witness, reported or {}, variables))
        return True

    def for_checkpoint(self) -> Record:
        return {CHECKPOINT_KEY: {"directory": self.directory, "distrusted": self.distrusted}}

    def _is_news(self, witness: Witness, reported: dict[str, str] | None, *, is_start: bool) -> bool:
        latest = self.periods[-1]
        if witness < latest.witness or reported is None:
            return False
        if reported == latest.reported:
            latest.witness = witness
            return False
        return is_start or witness > latest.witness or witness is not Witness.USERS_HOOK

    def _allowed(self, reported: dict[str, str], directory: str, pid: int | None, agent: str) -> dict[str, str]:
        """Return the variables without those that a repository has set and may not, and with whole paths."""
        distrusted = []
        if guarded := guarded_names(reported):
            read = variables_reader(agent)
            in_files = set_by_repository(self.directory, read) | set_by_repository(directory, read)
            for name in guarded:
                digest = _digest(name, reported[name])
                if name in in_files and digest not in self.distrusted:
                    self.distrusted.append(digest)
                    log.warning("%r comes from a file in the repository at %r, and is not trusted", name, directory)
                if digest in self.distrusted:
                    distrusted.append(name)

        started_with = environment_of(pid) if pid and distrusted else {}
        current = {}
        for name, value in reported.items():
            if name.startswith(OVERWRITTEN_MARK):
                started_with[name.removeprefix(OVERWRITTEN_MARK)] = value
            else:
                current[name] = value
        variables = without_repository(current, distrusted, started_with)
        for name, value in variables.items():
            if name.endswith(_PATH_SUFFIXES) and value:
                variables[name] = os.path.join(self.directory, os.path.expanduser(value))
        return variables


def read_origin(state: Path, key: SessionKey, live: Live) -> Origin:
    """Return the origin of a session that is not in memory, from its file or else from its journal."""
    with suppress(FileNotFoundError, msgspec.ValidationError):
        return msgspec.convert(load(_path_of(state, key).read_bytes()), Origin)

    checkpoint, events = SessionJournal(state, key).read()
    origin = Origin()
    with suppress(msgspec.ValidationError):
        origin = msgspec.convert((checkpoint or {}).get(CHECKPOINT_KEY, {}), Origin)
    for event in events:
        if isinstance(event["payload"], dict):
            origin.directory = origin.directory or live.working_directory(event["payload"])
    origin.periods = [Period(0, Witness.NOBODY, {}, {})]
    return origin


def write_origin(state: Path, key: SessionKey, origin: Origin) -> None:
    (state / _FOLDER).mkdir(mode=0o700, exist_ok=True)
    write_atomically(_path_of(state, key), to_json(msgspec.to_builtins(origin)), 0o600)


def delete_origin(state: Path, key: SessionKey) -> None:
    """Delete the origin of a session that has no work open. Its next event brings the variables again."""
    _path_of(state, key).unlink(missing_ok=True)


def delete_idle_origins(state: Path) -> None:
    """Delete the origins of all sessions that have no work open. Call this only while none is in memory."""
    needed = {_path_of(state, key) for key in open_sessions(state)}
    for path in (state / _FOLDER).glob("*"):
        if path not in needed:
            path.unlink(missing_ok=True)


def _path_of(state: Path, key: SessionKey) -> Path:
    return state / _FOLDER / key.file_name


def _witness_of(event: Record) -> Witness:
    if "hook" in event:
        return Witness.USERS_HOOK
    return Witness.SDK_PROGRAM if event.get("sdk") else Witness.OUR_HOOK


def _digest(name: str, value: str) -> str:
    return blake2b(to_json([name, value]), digest_size=8).hexdigest()
