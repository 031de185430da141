"""This module reads the headers of rollouts, and finds out from them which belong to one session."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from otel_bridge.assembly.assembler import Output, Record
from otel_bridge.assembly.lenient_json import load
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.opening import open_utf8
from otel_bridge.files.records import RecordReader, first_records
from otel_bridge.model.limits import MAX_RECORD_BYTES
from otel_bridge.model.times import parse_time
from otel_bridge.sources.codex.assembly.headers import Header, read_header, time_of_id
from otel_bridge.sources.codex.files.paths import folders_since, thread_of_path

_HEADER_MARK = re.compile(rb'"session_meta"|"instructions"')

T = TypeVar("T")


class Rollout(NamedTuple):
    """This is a file of one thread, or the part of a file that was one."""

    file: InputFile
    header: Header
    offset: int = 0
    lines_before: int = 0
    line_count: int | None = None  # Without it, the rollout reaches to the end of the file.

    def records(self, decoder: msgspec.json.Decoder[T], out: Output) -> Iterator[tuple[T, int]]:
        """Return each record with its line in the file."""
        records = RecordReader(self.file.path, decoder, out, self.file.label).records(self.offset)
        if not self.offset and self.line_count is None:
            return records
        own = takewhile(lambda found: self.line_count is None or found[1] <= self.line_count, records)
        return ((record, self.lines_before + number) for record, number in own)


def header_of(path: str) -> Header | None:
    """Return the header of a rollout, or None if it does not begin with one."""
    record = next(first_records(path, 1), None)
    return None if record is None else read_header(record)


def rollouts_in(file: InputFile) -> list[Rollout]:
    """Describe the rollout in a file. One that Codex has not named may hold several, as `cat` leaves them."""
    named_id = thread_of_path(file.label)
    header = header_of(file.path)
    if header is None:
        # It has lost its first line.
        thread_id = named_id or os.path.basename(file.label)
        header = Header(thread_id, start_ns=time_of_id(thread_id) or 0)
    header.start_ns = header.start_ns or file.modified_ns
    found = [Rollout(file, header)]
    if named_id is None:
        for offset, number, record in _later_headers(file.path):
            later = read_header(record)
            if later is not None and _begins_a_file(later, parse_time(record.get("timestamp")) or 0, found[-1].header):
                found[-1] = found[-1]._replace(line_count=number - 1 - found[-1].lines_before)
                found.append(Rollout(file, later, offset, number - 1))
    return found


def by_session(rollouts: Iterable[Rollout]) -> dict[str, list[Rollout]]:
    """Group rollouts by the id of their root thread, which need not be among them."""
    rollouts = list(rollouts)
    parents = {each.header.thread_id: each.header.root_id or each.header.parent_id for each in rollouts}
    sessions = defaultdict(list)
    for rollout in rollouts:
        sessions[_root_of(rollout.header.thread_id, parents)].append(rollout)
    return sessions


def files_of_session(path: str) -> list[str]:
    """Return the files of a rollout's thread, and those of all subagents below it."""
    header = header_of(path)
    if header is None:
        return []
    folders = [_relatives_in(folder, folder.stat().st_mtime_ns) for folder in folders_since(path) if folder.is_dir()]
    found = {}
    threads = [header.thread_id]
    for thread_id in threads:
        for other_path, other_thread_id in (each for folder in folders for each in folder.get(thread_id, [])):
            found[other_path] = other_thread_id
            if other_thread_id not in threads:
                threads.append(other_thread_id)
    return list(found)


@lru_cache(maxsize=512)
def _relatives_in(folder: Path, modified_ns: int) -> dict[str, list[tuple[str, str]]]:
    """List the path and the thread of each rollout under that thread and under its parent.

    A shell pattern can name thousands of files, so a folder is read again only when it has changed.
    """
    relatives = defaultdict(list)
    for path in sorted(map(str, folder.glob("rollout-*"))):
        if header := header_of(path):
            relatives[header.thread_id].append((path, header.thread_id))
            relatives[header.parent_id].append((path, header.thread_id))
    return relatives


def _root_of(thread_id: str, parents: dict[str, str]) -> str:
    passed = {thread_id}
    while (parent_id := parents.get(thread_id)) and parent_id not in passed:
        passed.add(parent_id)
        thread_id = parent_id
    return thread_id


def _later_headers(path: str) -> Iterator[tuple[int, int, Record]]:
    """Yield the offset, the number and the content of each line but the first that may be a header."""
    # The job reports a file that cannot be read.
    with suppress(OSError, EOFError, zlib.error), open_utf8(path) as stream:
        if not stream.seekable():
            return
        offset = 0
        for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES), b""), 1):
            if offset and _HEADER_MARK.search(line) and isinstance(record := load(line), dict):
                yield offset, number, record
            offset += len(line)


def _begins_a_file(header: Header, written_ns: int, current: Header) -> bool:
    """Say whether a header begins another file, and is no repeat of the current one's and no part of a fork's copy."""
    if header.thread_id == current.thread_id:
        return header.start_ns != current.start_ns
    return not (current.is_fork and header.start_ns < current.start_ns <= written_ns)
