"""What a transcript's place and first rows say about it."""

import os
import re
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import islice
from typing import Any, TypeVar

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.files.discovery import SUBAGENTS, InputFile
from otel_bridge.files.opening import HEAD_BUFFER
from otel_bridge.files.records import RecordReader
from otel_bridge.model.times import parse_time
from otel_bridge.sources.claude_code.assembly.routing import SIDE_CALLS
from otel_bridge.sources.claude_code.assembly.rows import META_DECODER, AgentMeta

T = TypeVar("T")

META_SUFFIX = ".meta.json"
SIDE_CALLS_FILE = "calls.jsonl.record"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AGENT_FILE = re.compile(r"agent-([\w-]+)\.")
_SUBAGENT_PATH = re.compile(rf"(?<![^/\\])({_UUID.pattern})[/\\]{SUBAGENTS}[/\\]agent-([\w-]+)\.jsonl$")
_UUID_LENGTH = 36
_HEAD_ROWS = 60


class _Head(msgspec.Struct, rename="camel"):
    type: Any = None
    uuid: Any = None
    timestamp: Any = None
    session_id: Any = None
    request_session_id: Any = None
    forked_from: Any = None
    is_sidechain: Any = None


_HEAD = msgspec.json.Decoder(_Head)


@dataclass(slots=True)
class Transcript:
    file: InputFile
    session_id: str = ""
    agent_id: str | None = None  # None for a main file
    named_after_session: bool = False  # if not, the file may hold several
    first_uuid: str = ""
    begun_ns: int = 0  # when its own process began, from rows that a fork does not copy
    other_sessions: set[str] = field(default_factory=set)  # that its first rows come from


def time_at(path: str, zone: tzinfo | None, offset: int = 0) -> int:
    """Of the first row of a transcript after `offset` that has one, or 0."""
    if not offset and (first := _first_record(path, _HEAD)) and (time_ns := parse_time(first.timestamp, zone)):
        return time_ns
    rows = RecordReader(path, _HEAD, Output()).records(offset, buffer=HEAD_BUFFER)
    return next(filter(None, (parse_time(row.timestamp, zone) for row, _ in rows)), 0)


def subagent_by_path(path: str) -> re.Match[str] | None:
    """Its session and its id, for the usual place of a subagent's file. There are thousands, so none is opened."""
    return _SUBAGENT_PATH.match(path, max(path.rfind(SUBAGENTS) - _UUID_LENGTH - 1, 0))


def agent_of(path: str) -> str | None:
    """The agent whose file this is, going by its name."""
    name = os.path.basename(path)
    match = _AGENT_FILE.match(name)
    return SIDE_CALLS if name.startswith(SIDE_CALLS_FILE) else match[1] if match else None


def describe(file: InputFile, zone: tzinfo | None) -> Transcript:
    if match := subagent_by_path(file.label):
        return Transcript(file, match[1], match[2], named_after_session=True)
    found = Transcript(file, agent_id=agent_of(file.label))
    parts = os.path.abspath(file.label).split(os.sep)
    if found.agent_id is None:
        owner = parts[-1].partition(".")[0]
    else:
        owner = parts[-2 - parts[::-1].index(SUBAGENTS)] if SUBAGENTS in parts[1:] else ""
    found.named_after_session = _UUID.fullmatch(owner) is not None
    sessions: list[str] = []
    for row, _ in islice(RecordReader(file.path, _HEAD, Output()).records(buffer=HEAD_BUFFER), _HEAD_ROWS):
        fork = row.forked_from.get("sessionId") if isinstance(row.forked_from, dict) else None
        sessions += [each for each in (row.session_id, row.request_session_id, fork) if isinstance(each, str)]
        if row.type in ("queue-operation", "api-request"):
            found.begun_ns = found.begun_ns or parse_time(row.timestamp, zone) or 0
        elif isinstance(row.uuid, str) and not found.first_uuid:
            found.first_uuid = row.uuid
            if row.is_sidechain is not True and found.agent_id not in (None, SIDE_CALLS):
                found.agent_id = None  # a main file that somebody named `agent-…`
        if row.type == "assistant" or (found.agent_id and found.first_uuid and sessions):
            break
    found.session_id = owner if found.named_after_session else next(iter(sessions), owner or parts[-1])
    found.other_sessions = set(sessions) - {found.session_id}
    return found


def read_meta(agent_path: str) -> AgentMeta | None:
    stem = agent_path.removesuffix(".gz").removesuffix(".jsonl")
    if meta := _first_record(stem + META_SUFFIX, META_DECODER):
        return meta
    for path in (stem + META_SUFFIX, stem + META_SUFFIX + ".gz"):
        for meta, _ in RecordReader(path, META_DECODER, Output()).records(buffer=HEAD_BUFFER):
            return meta
    return None


def _first_record(path: str, decoder: msgspec.json.Decoder[T]) -> T | None:
    """A short cut for a file as the CLI wrote it. A history has thousands that are opened for this alone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return decoder.decode(file.read(HEAD_BUFFER).partition(b"\n")[0])
    except (OSError, *REJECTED):
        return None


def agent_files_beside(main_path: str) -> list[str]:
    """Version 2.0 keeps the subagents of all sessions beside the main files."""
    folder = os.path.dirname(main_path)
    try:
        found = sorted(os.listdir(folder or "."))
    except OSError:
        return []
    return [os.path.join(folder, name) for name in found if _AGENT_FILE.match(name) and ".jsonl" in name]
