"""What a transcript's place and first rows say about it."""

import os
import re
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import islice
from typing import Any

import msgspec

from otel_bridge.inputs.discovery import SUBAGENTS, InputFile
from otel_bridge.inputs.recognition import HEAD_BUFFER
from otel_bridge.inputs.records import RecordReader
from otel_bridge.model.times import parse_time
from otel_bridge.sources.assembler import Output
from otel_bridge.sources.claude_code.routing import SIDE_CALLS
from otel_bridge.sources.claude_code.rows import META_DECODER, AgentMeta

META_SUFFIX = ".meta.json"
SIDE_CALLS_FILE = "calls.jsonl.record"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AGENT_FILE = re.compile(r"agent-([\w-]+)\.")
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
    first_ns: int = 0
    begun_ns: int = 0  # when its own process began, from rows that a fork does not copy
    other_sessions: set[str] = field(default_factory=set)  # that its first rows come from


def agent_of(path: str) -> str | None:
    """The agent whose file this is, going by its name."""
    name = os.path.basename(path)
    match = _AGENT_FILE.match(name)
    return SIDE_CALLS if name.startswith(SIDE_CALLS_FILE) else match[1] if match else None


def describe(file: InputFile, zone: tzinfo | None) -> Transcript:
    found = Transcript(file, agent_id=agent_of(file.label))
    parts = os.path.abspath(file.label).split(os.sep)
    if found.agent_id is None:
        owner = parts[-1].partition(".")[0]
    else:
        owner = parts[-2 - parts[::-1].index(SUBAGENTS)] if SUBAGENTS in parts[1:] else ""
    found.named_after_session = _UUID.fullmatch(owner) is not None
    sessions: list[str] = []
    for row, _ in islice(RecordReader(file.path, _HEAD, Output()).records(buffer=HEAD_BUFFER), _HEAD_ROWS):
        time_ns = parse_time(row.timestamp, zone) or 0
        found.first_ns = found.first_ns or time_ns
        fork = row.forked_from.get("sessionId") if isinstance(row.forked_from, dict) else None
        sessions += [each for each in (row.session_id, row.request_session_id, fork) if isinstance(each, str)]
        if row.type in ("queue-operation", "api-request"):
            found.begun_ns = found.begun_ns or time_ns
        elif isinstance(row.uuid, str) and not found.first_uuid:
            found.first_uuid = row.uuid
            if row.is_sidechain is not True and found.agent_id not in (None, SIDE_CALLS):
                found.agent_id = None  # a main file that somebody named `agent-…`
        if row.type == "assistant" or (found.agent_id and found.first_ns and found.first_uuid and sessions):
            break
    found.session_id = owner if found.named_after_session else next(iter(sessions), owner or parts[-1])
    found.other_sessions = set(sessions) - {found.session_id}
    return found


def read_meta(agent_path: str) -> AgentMeta | None:
    stem = agent_path.removesuffix(".gz").removesuffix(".jsonl")
    for path in (stem + META_SUFFIX, stem + META_SUFFIX + ".gz"):
        for meta, _ in RecordReader(path, META_DECODER, Output()).records(buffer=HEAD_BUFFER):
            return meta
    return None


def agent_files_beside(main_path: str) -> list[str]:
    """Version 2.0 keeps the subagents of all sessions beside the main files."""
    folder = os.path.dirname(main_path)
    try:
        found = sorted(os.listdir(folder or "."))
    except OSError:
        return []
    return [os.path.join(folder, name) for name in found if _AGENT_FILE.match(name) and ".jsonl" in name]
