"""Writes a live stream, with its times and its request, for a later `import`."""

import os
import secrets
from collections import defaultdict
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, sequence, text
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.ids import format_traceparent
from otel_bridge.model.times import MILLISECOND, SECOND, to_datetime
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.secrets import MASK, names_a_secret
from otel_bridge.sources.ag_ui.assembly import events
from otel_bridge.sources.ag_ui.assembly.payloads import compact_json
from otel_bridge.sources.ag_ui.assembly.steps import subagent_id_of
from otel_bridge.sources.ag_ui.assembly.tree import StreamOrigin

_MOST_HELD = 10_000  # events. A model's longest answers have about as many.
_CUTS_TRIED = 20  # the first nearly always serves, and each masks all that is held
_ENDS = (events.RUN_FINISHED, events.RUN_ERROR)

_Key = tuple[str, str, str]  # family of events, lane, id


def prepare_folder(folder: str | os.PathLike[str]) -> None:
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        if not os.access(folder, os.W_OK | os.X_OK):
            raise PermissionError(0, "Permission denied")
    except (OSError, ValueError) as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        raise BridgeError(f"cannot record AG-UI streams in the folder {os.fspath(folder)}: {cause}") from None


class Recorder:
    """A model streams a secret in pieces, so the pieces of a text are held until it is whole, and masked as one."""

    def __init__(self, folder: str | os.PathLike[str], policy: ContentPolicy, origin: StreamOrigin) -> None:
        self.has_ended = False
        self._policy = policy
        self._requested_ns = origin.requested_ns
        self._held: list[Record] = []
        self._pieces: defaultdict[_Key, list[Record]] = defaultdict(list)
        self._open: dict[_Key, None] = {}
        self._latest: dict[tuple[str, str], _Key] = {}  # for pieces without an id
        self._heading: Record = {events.RECORDING: events.RECORDING_VERSION}
        if origin.agent:
            self._heading[events.AGENT] = origin.agent
        if origin.parent:
            self._heading[events.TRACEPARENT] = format_traceparent(*origin.parent)
        prepare_folder(folder)
        stem = os.path.join(folder, f"{to_datetime(origin.requested_ns):%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(4)}")
        self._path = f"{stem}.jsonl"
        if origin.request is not None:
            _append(f"{stem}.request.json", [policy.masked_tree(origin.request)])

    def add(self, record: Record, time_ns: int) -> None:
        name = events.type_of(record)
        delta = record.get("delta")
        line = self._policy.masked_tree(_with_patches_masked(_without_copies(record)) | self._heading)
        line[events.TIMESTAMP] = time_ns / SECOND
        line[events.OFFSET_MS] = (time_ns - self._requested_ns) / MILLISECOND
        self._heading = {}
        self._held.append(line)
        self.has_ended = name in _ENDS or (self.has_ended and name != events.RUN_STARTED)
        if type(delta) is str:
            line["delta"] = delta
            key = self._key(name, events.camel_fields(record))
            self._pieces[key].append(line)
            self._open[key] = None
        elif name.endswith("_END"):
            self._open.pop(self._key(name, events.camel_fields(record)), None)
        if not self._open or name in _ENDS:
            self.close()
        elif len(self._held) >= _MOST_HELD:
            self._write(self._lines_before_a_safe_cut())

    def close(self) -> None:
        """Write what is held. No file stays open, so a stream that is abandoned leaves nothing behind."""
        self._write(len(self._held))

    def _write(self, count: int) -> None:
        """The oldest of the lines that are held."""
        for key, lines, later in self._parted(count):
            if (masked := self._masked(lines)) != _joined(lines):
                for line in lines[:-1]:
                    line["delta"], masked = masked[: len(line["delta"])], masked[len(line["delta"]) :]
                lines[-1]["delta"] = masked
            self._pieces[key] = later
            if not later:
                del self._pieces[key]
                self._open.pop(key, None)
        self._latest = {location: key for location, key in self._latest.items() if key in self._pieces}
        written = self._held[:count]
        self._held = self._held[count:]
        if written:
            _append(self._path, written)

    def _lines_before_a_safe_cut(self) -> int:
        """The newer half stays, so that a secret that lies across the cut is seen whole."""
        half = len(self._held) // 2
        masked = self._masked
        for count in range(half, 0, -(half // _CUTS_TRIED or 1)):
            if all(masked(head) + masked(tail) == masked(head + tail) for _, head, tail in self._parted(count)):
                return count
        return len(self._held)

    def _parted(self, count: int) -> list[tuple[_Key, list[Record], list[Record]]]:
        """Each text with its pieces among the first `count` lines, and its later ones."""
        older = set(map(id, self._held[:count]))
        cuts = {key: sum(id(line) in older for line in lines) for key, lines in self._pieces.items()}
        return [(key, self._pieces[key][:cut], self._pieces[key][cut:]) for key, cut in cuts.items() if cut]

    def _masked(self, lines: list[Record]) -> str:
        return str(self._policy.masked_tree(_joined(lines)))

    def _key(self, name: str, event: Record) -> _Key:
        location = name.rpartition("_")[0], subagent_id_of(event)
        if item := identifier(event, "toolCallId", "messageId", "artifactId"):
            self._latest[location] = (*location, item)
        return self._latest.get(location, (*location, ""))


def _without_copies(record: Record) -> Record:
    """LangGraph repeats each piece of text twice, in places where it could not be masked."""
    record = {key: value for key, value in record.items() if not str(key).startswith("_")}
    for key in ("rawEvent", "raw_event"):
        if (raw := record.pop(key, None)) is not None and type(raw) is dict:
            record[key] = {name: raw[name] for name in ("event", "run_id", "id") if type(raw.get(name)) is str}
    raw = mapping(record, "event")
    if text(raw, "event").endswith("_stream"):
        record["event"] = {key: value for key, value in raw.items() if key != "data"}
    return record


def _with_patches_masked(record: Record) -> Record:
    """A JSON Patch has the name of a field in `path`, where the content policy does not look for it."""

    def masked(step: Any) -> Any:
        is_secret = type(step) is dict and "value" in step and any(map(names_a_secret, text(step, "path").split("/")))
        return step | {"value": MASK} if is_secret else step

    return record | {key: list(map(masked, steps)) for key in ("delta", "patch") if (steps := sequence(record, key))}


def _joined(lines: list[Record]) -> str:
    return "".join(line["delta"] for line in lines)


def _append(path: str, records: list[Any]) -> None:
    try:
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(b"".join(compact_json(record) + b"\n" for record in records))
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from None
