"""A file's format is told from its path or from its first records."""

import zlib
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.opening import HEAD_BUFFER, SQLITE_SIGNATURE, open_utf8
from otel_bridge.files.records import first_records

EMPTY = "empty"
_RECORDS_TRIED = 50  # A log may begin with records of types that we do not know yet.
_KEYS_NAMED = 6
_LONGEST_KEY = 30


class ForeignFile(NamedTuple):
    """This file is in none of our formats."""

    file: InputFile
    description: str  # It completes the sentence "It is …".


def recognise(file: InputFile, sources: Sequence[Source], forced: str | None = None) -> RecognisedFile | ForeignFile:
    """Find the format of a file. With `forced`, every file that holds a JSON object is taken to have that format."""
    if file.size:
        for source in sources:
            name = source.format_of_path(file.label)
            if name and forced in (None, name):
                return RecognisedFile(file, name, {})

    first = None
    for record in first_records(file.path, _RECORDS_TRIED):
        if name := forced or _format_of(record, sources):
            return RecognisedFile(file, name, _without_lists(record))
        if first is None:
            first = record

    if first is not None:
        return ForeignFile(file, _describe_record(first))
    description = _describe_bytes(file)
    if description == EMPTY:
        for source in sources:
            name = source.format_of_empty_file(file.label)
            if name and forced in (None, name):
                return RecognisedFile(file, name, {})
    return ForeignFile(file, description)


def _format_of(record: Record, sources: Sequence[Source]) -> str | None:
    for source in sources:
        if name := source.format_of_record(record):
            return name
    return None


def _without_lists(record: Record) -> Record:
    """Cut down a record, because one is kept for every file and it can hold thousands of spans or messages."""
    return {key: value for key, value in record.items() if not isinstance(value, list)}


def _describe_record(record: Record) -> str:
    """Name some keys and no value, since the file may hold anything."""
    if not record:
        return "an empty JSON object"
    keys = [key[:_LONGEST_KEY] for key in islice(record, _KEYS_NAMED)]
    return f"JSON objects with the keys {', '.join(keys)}"


def _describe_bytes(file: InputFile) -> str:
    """Say what a file without any JSON object looks like."""
    try:
        with open_utf8(file.path, HEAD_BUFFER) as stream:
            head = stream.read(HEAD_BUFFER).strip()
    except OSError as error:
        return f"unreadable: {error.strerror or error}"
    except (EOFError, UnicodeError, zlib.error) as error:
        return f"unreadable: {error}"

    if not head.strip(b"[] \t\r\n"):
        return EMPTY
    if head.startswith(b"{"):
        return "JSON cut short"
    if head.startswith(SQLITE_SIGNATURE):
        return "an SQLite database that is damaged, compressed or another program's"
    if head.startswith(b"\0"):
        return "binary data; if it is a log whose rotation left zero bytes at its start, remove them"
    if any(byte < ord("\t") for byte in head):
        return "binary data; if it is an archive, unpack it first"
    return "text without JSON objects"
