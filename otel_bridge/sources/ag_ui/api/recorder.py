"""A recorder writes a live stream to a file, with its times and its request, for a later `import`."""

import errno
import os
import secrets
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, sequence, text
from otel_bridge.assembly.json_values import compact_json
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.ids import format_traceparent
from otel_bridge.model.times import MILLISECOND, SECOND, to_datetime
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.secrets import MASK, names_a_secret
from otel_bridge.sources.ag_ui.api.deltas import DeltaBuffer
from otel_bridge.sources.ag_ui.assembly import events
from otel_bridge.sources.ag_ui.assembly.tree import StreamOrigin

_RUN_ENDS = (events.RUN_FINISHED, events.RUN_ERROR)
# Of the framework's event behind an AG-UI event, only its type and its ids are kept. They hold no text.
_RAW_EVENT_FIELDS = ("event", "run_id", "id")


def prepare_folder(folder: str | os.PathLike[str]) -> None:
    """Create the folder for recordings, or raise a BridgeError that says why it cannot be written."""
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except FileExistsError:
        cause = "it is a file"
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    else:
        if os.access(folder, os.W_OK | os.X_OK):
            return
        cause = os.strerror(errno.EACCES)
    raise BridgeError(f"cannot record AG-UI streams in the folder {os.fspath(folder)}: {cause}")


class StreamRecorder:
    """A recorder writes one stream as JSON Lines, with all its content and its secrets masked.

    No file stays open between writes, so a stream that is abandoned leaks nothing. `has_ended` says whether the latest
    run has had its end.
    """

    def __init__(self, folder: str | os.PathLike[str], policy: ContentPolicy, origin: StreamOrigin) -> None:
        self.has_ended = False
        self._policy = policy
        self._requested_ns = origin.requested_ns
        self._buffer = DeltaBuffer(policy)
        self._unwritten_header = _make_header(origin)

        prepare_folder(folder)
        name = f"{to_datetime(origin.requested_ns):%Y%m%dT%H%M%S.%f}Z-{secrets.token_hex(4)}"
        stem = os.path.join(folder, name)
        self._path = f"{stem}.jsonl"
        if origin.request is not None:
            _append_lines(f"{stem}.request.json", [policy.masked_tree(origin.request)])

    def add(self, record: Record, time_ns: int) -> None:
        """Take the next event. It is written once no text is open."""
        line = self._policy.masked_tree(_mask_patches(_without_raw_text(record)) | self._unwritten_header)
        line[events.TIMESTAMP] = time_ns / SECOND
        line[events.OFFSET_MS] = (time_ns - self._requested_ns) / MILLISECOND
        self._unwritten_header = {}

        event_type = events.type_of(record)
        self._buffer.add(line, event_type, events.camel_fields(record))
        if event_type == events.RUN_STARTED:
            self.has_ended = False

        if event_type in _RUN_ENDS:
            self.has_ended = True
            _append_lines(self._path, self._buffer.take_all())
        else:
            _append_lines(self._path, self._buffer.take_ready())

    def close(self) -> None:
        """Write the lines that are still held back."""
        _append_lines(self._path, self._buffer.take_all())


def _make_header(origin: StreamOrigin) -> Record:
    """Return the fields that the first line carries beside those of its event."""
    header: Record = {events.RECORDING: events.RECORDING_VERSION}
    if origin.agent:
        header[events.AGENT] = origin.agent
    if origin.parent:
        header[events.TRACEPARENT] = format_traceparent(*origin.parent)
    return header


def _without_raw_text(record: Record) -> Record:
    """Return a copy without the two places where LangGraph repeats each delta, since it could not be masked there."""
    # Names that begin with an underscore are kept for the recording's own fields.
    copy = {key: value for key, value in record.items() if not str(key).startswith("_")}

    for key in ("rawEvent", "raw_event"):
        raw_event = copy.pop(key, None)
        if type(raw_event) is dict:
            copy[key] = {name: raw_event[name] for name in _RAW_EVENT_FIELDS if type(raw_event.get(name)) is str}

    inner_event = mapping(copy, "event")
    if text(inner_event, "event").endswith("_stream"):
        copy["event"] = {key: value for key, value in inner_event.items() if key != "data"}
    return copy


def _mask_patches(record: Record) -> Record:
    """Return a copy in which no JSON Patch sets a secret.

    A patch has the name of a field in `path`, where the content policy does not look for it.
    """
    copy = dict(record)
    for key in ("delta", "patch"):
        if operations := sequence(record, key):
            copy[key] = [_mask_operation(operation) for operation in operations]
    return copy


def _mask_operation(operation: Any) -> Any:
    if type(operation) is not dict or "value" not in operation:
        return operation

    if any(names_a_secret(name) for name in text(operation, "path").split("/")):
        return operation | {"value": MASK}
    return operation


def _append_lines(path: str, records: list[Any]) -> None:
    if not records:
        return

    try:
        with open(path, "ab", opener=_open_for_owner_only) as file:
            file.write(b"".join(compact_json(record) + b"\n" for record in records))
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from None


def _open_for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
