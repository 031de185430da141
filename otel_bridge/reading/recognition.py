"""Tells a file's format from its first records."""

from itertools import islice
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.opening import HEAD_BUFFER, open_utf8
from otel_bridge.files.records import first_records
from otel_bridge.sources.claude_code.assembly.hook_events import is_hook_event
from otel_bridge.sources.claude_code.assembly.rows import is_row
from otel_bridge.sources.registry import HOOK_LOG, OTHER_FORMATS, TRANSCRIPT, load_format

EMPTY = "empty"
_RECORDS_TRIED = 50
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "a zstd archive; unpack it first",
    b"BZh": "a bzip2 archive; unpack it first",
    b"\xfd7zXZ": "an xz archive; unpack it first",
    b"SQLite format": "an SQLite database",
    b"<": "HTML or XML",
}


class Recognised(NamedTuple):
    file: InputFile
    format: str  # empty for a file that is none of ours
    first: Record
    seen: str = ""  # what it is instead


def recognise(file: InputFile, forced: str | None = None) -> Recognised:
    records: list[Record] = []
    for record in first_records(file.path, _RECORDS_TRIED):
        if name := forced or _format_of(record):
            return Recognised(file, name, _outline(record))
        records.append(record)
    return Recognised(file, "", {}, _describe(file, records))


def _outline(record: Record) -> Record:
    """It is kept for every file, and one record can hold thousands of spans or messages."""
    return {key: value for key, value in record.items() if not isinstance(value, list)}


def _format_of(record: Record) -> str:
    if is_row(record):
        return TRANSCRIPT
    if is_hook_event(record):
        return HOOK_LOG
    return next((name for name in OTHER_FORMATS if load_format(name).recognises(record)), "")


def _describe(file: InputFile, records: list[Record]) -> str:
    """Names no value, since the file may hold anything."""
    if records:
        keys = [key[:30] for key in islice(records[0], 6)]
        return f"JSON objects with the keys {', '.join(keys)}" if keys else "an empty JSON object"
    try:
        with open_utf8(file.path, HEAD_BUFFER) as stream:
            head = stream.read(HEAD_BUFFER).strip()
    except Exception as error:  # gzip alone raises three kinds
        return f"unreadable: {getattr(error, 'strerror', None) or error}"
    if not head.strip(b"[] \t\r\n"):
        return EMPTY
    if head[257:262] == b"ustar":
        return "a tar archive; unpack it first"
    otherwise = (
        "binary data" if b"\0" in head else "JSON cut short" if head[:1] == b"{" else "text without JSON objects"
    )
    return next((what for start, what in _SIGNATURES.items() if head.startswith(start)), otherwise)
