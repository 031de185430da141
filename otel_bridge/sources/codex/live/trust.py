"""Codex runs a hook only if the user has trusted it. This reads those decisions, and keeps them when a hook moves.

`config.toml` has an entry for each decision. Its key is the hook's file and position, and it holds a hash of the hook:

    [hooks.state."/home/dev/.codex/hooks.json:pre_tool_use:0:1"]
    trusted_hash = "sha256:..."
"""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from otel_bridge.extension.live import FileEdit
from otel_bridge.install.hook_lines import Hook
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.text_files import read_text_file

_KEY = re.compile(r"(?P<path>.+):(?P<event>[a-z_]+):(?P<group>\d+):(?P<index>\d+)")
_HASH = "trusted_hash"
# Codex hashes a hook as it will run it: with its timeout filled in, and without what it ignores.
_DEFAULT_TIMEOUT = 600
_EXIT_EVENTS = ("session_end", "interrupt")
_DEFAULT_EXIT_TIMEOUT = 1
LONGEST_EXIT_TIMEOUT = 3
_EVENTS_WITHOUT_MATCHER = ("user_prompt_submit", "stop", "interrupt", "pre_model_request", "post_model_request")
_OPTIONAL_FIELDS = ("statusMessage", "additionalContextLimit")


class Trust(Enum):
    """This is what the user has decided about a hook."""

    TRUSTED = auto()
    UNTRUSTED = auto()  # They have not seen it, or it has changed since.
    DISABLED = auto()


class Position(NamedTuple):
    """Says where a hook stands in its file."""

    event: str  # in the spelling of the keys
    group: int
    index_in_group: int


def position_of(event: str, group: int, index: int) -> Position:
    return Position(re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower(), group, index)


def hash_of(event: str, matcher: Any, hook: Hook) -> str:
    """Return the hash by which Codex recognises a command hook."""
    is_exit = event in _EXIT_EVENTS
    timeout = hook.get("timeout")
    if not isinstance(timeout, int):
        timeout = _DEFAULT_EXIT_TIMEOUT if is_exit else _DEFAULT_TIMEOUT
    if is_exit:
        timeout = min(timeout, LONGEST_EXIT_TIMEOUT)

    handler = {"type": "command", "command": hook.get("command"), "async": bool(hook.get("async"))}
    handler["timeout"] = max(timeout, 1)
    handler |= {key: hook[key] for key in _OPTIONAL_FIELDS if hook.get(key) is not None}
    identity = {"event_name": event, "hooks": [handler]}
    if matcher is not None and event not in _EVENTS_WITHOUT_MATCHER:
        identity["matcher"] = matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


class CodexConfig:
    """Holds `config.toml`, for the decisions about the hooks in one file. It changes only in memory."""

    def __init__(self, path: Path, hook_file: Path) -> None:
        self.path = path
        self._file = read_text_file(path)
        try:
            self._document = tomllib.loads(self._file.text)
        except tomllib.TOMLDecodeError as error:
            raise BridgeError(f"{path} is not valid TOML: {error}. It was left as it is.") from error
        self._text = self._file.text
        self._entries = _table(_table(self._document, "hooks"), "state")
        self._keys: dict[Position, list[str]] = {}
        for key, entry in self._entries.items():
            match = _KEY.fullmatch(key)
            if match and isinstance(entry, Mapping) and _is_same_place(Path(match["path"]), hook_file):
                position = Position(match["event"], int(match["group"]), int(match["index"]))
                self._keys.setdefault(position, []).append(key)

    @property
    def turns_hooks_off(self) -> bool:
        features = _table(self._document, "features")
        return features.get("hooks", features.get("codex_hooks")) is False

    def trust_in(self, position: Position, hook_hash: str) -> Trust:
        if False in self._values(position, "enabled"):
            return Trust.DISABLED
        return Trust.TRUSTED if hook_hash in self._values(position, _HASH) else Trust.UNTRUSTED

    def has_other_hash(self, position: Position, hook_hash: str) -> bool:
        """Say whether the trust at a position is not for this hash, as when Codex hashes in a way that is new."""
        hashes = self._values(position, _HASH)
        return bool(hashes) and hook_hash not in hashes

    def replace_hash(self, position: Position, old_hash: str, new_hash: str) -> None:
        """Let the trust in a hook hold for its new form. A hook that was not trusted stays so."""
        for key in self._keys.get(position, []):
            if self._entries[key].get(_HASH) == old_hash != new_hash:
                self._entries[key][_HASH] = new_hash
                with self._editing() as entries:
                    entries[key][_HASH] = new_hash

    def move(self, moves: Mapping[Position, Position | None]) -> None:
        """Give the decisions about these hooks their new positions. Those about a hook that is gone are dropped."""
        # A hook only ever moves forwards, so in this order each place is free before it is taken.
        for old, new in sorted(moves.items(), key=lambda move: move[0]):
            for key in self._keys.pop(old, []):
                if new is None:
                    self._drop(key)
                else:
                    path, *_ = key.rsplit(":", 3)
                    self._rename(key, f"{path}:{new.event}:{new.group}:{new.index_in_group}")

    def edits(self) -> list[FileEdit]:
        """Return the file's new content. Raise BridgeError unless it says exactly what it is meant to."""
        if self._text == self._file.text:
            return []
        if _without_empty_tables(tomllib.loads(self._text)) != _without_empty_tables(self._document):
            raise BridgeError(f"cannot keep the trust in your hooks in {self.path}, so nothing was changed.")
        return [FileEdit(self.path, self._file._replace(text=self._text).encoded())]

    def _drop(self, key: str) -> None:
        del self._entries[key]
        with self._editing() as entries:
            del entries[key]

    def _rename(self, key: str, new_key: str) -> None:
        if new_key in self._entries:
            self._drop(new_key)  # It is left over from a hook that is gone.
        self._entries[new_key] = self._entries.pop(key)
        # tomlkit cannot rename a key. This one stands in the text as it is, with the hook file's whole path.
        self._text = re.sub(f"{re.escape(key)}(?=[\"'])", lambda _: new_key, self._text)

    @contextmanager
    def _editing(self) -> Iterator[MutableMapping[str, Any]]:
        """Yield the entries for one change. tomlkit loses its place after a change to a table that is in pieces."""
        document = tomlkit.parse(self._text)
        yield _table(_table(document, "hooks"), "state")
        self._text = tomlkit.dumps(document)

    def _values(self, position: Position, name: str) -> list[Any]:
        entries = [self._entries[key] for key in self._keys.get(position, [])]
        return [entry[name] for entry in entries if name in entry]


def _table(holder: Mapping[str, Any], name: str) -> MutableMapping[str, Any]:
    table = holder.get(name)
    return table if isinstance(table, MutableMapping) else {}


def _without_empty_tables(table: Mapping[str, Any]) -> dict[str, Any]:
    pruned = {key: _without_empty_tables(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in pruned.items() if value != {}}


def _is_same_place(one: Path, other: Path) -> bool:
    """Compare paths as Codex does, which may follow links to a file's folder, but not a link that is the file."""
    return one.name == other.name and os.path.realpath(one.parent) == os.path.realpath(other.parent)
