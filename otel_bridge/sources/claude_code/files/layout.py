"""A transcript's path and first rows say which session and which agent it belongs to."""

import os
from datetime import tzinfo
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.opening import HEAD_BUFFER
from otel_bridge.files.records import RecordReader
from otel_bridge.model.times import parse_time
from otel_bridge.sources.claude_code.assembly.plans import PlanHandover, plan_digest
from otel_bridge.sources.claude_code.assembly.routing import SIDE_CALLS
from otel_bridge.sources.claude_code.assembly.rows import META_DECODER, AgentMeta
from otel_bridge.sources.claude_code.files import paths

T = TypeVar("T")

_LEAD_NAME = "team-lead"
_HEAD_ROWS = 60  # This reaches past the attachments and snapshots that come before a first response.


class _HeadRow(msgspec.Struct, rename="camel"):
    """Holds the few fields of a row that planning needs."""

    type: Any = None
    uuid: Any = None
    timestamp: Any = None
    session_id: Any = None
    request_session_id: Any = None
    forked_from: Any = None
    is_sidechain: Any = None
    slug: Any = None
    plan_content: Any = None
    cwd: str | None = None
    git_branch: str | None = None
    team_name: str | None = None
    agent_name: str | None = None

    def session_ids(self) -> list[str]:
        """Return the id of the row's session, and that of the session which it was copied from."""
        candidates = [self.session_id, self.request_session_id]
        if isinstance(self.forked_from, dict):
            candidates.append(self.forked_from.get("sessionId"))
        return [each for each in candidates if isinstance(each, str)]


_HEAD_DECODER = msgspec.json.Decoder(_HeadRow)


class Transcript(msgspec.Struct):
    """Describes one transcript file."""

    file: InputFile
    session_id: str = ""
    agent_id: str | None = None  # This is None for a main file.
    named_after_session: bool = False  # If it is not, the file may hold several sessions.
    first_uuid: str = ""
    first_ns: int = 0
    first_cwd: str | None = None
    first_branch: str | None = None
    teammate: str = ""  # This is `NAME@TEAM` in the main file of a teammate that has its own process.
    begun_ns: int = 0  # Its own process began then, going by rows that a fork does not copy.
    other_sessions: set[str] = field(default_factory=set)  # Its first rows were copied from these.
    plan: PlanHandover | None = None  # It begins with a plan that was accepted in another session.


def time_at(path: str, zone: tzinfo | None, offset: int = 0) -> int:
    """Return the time of the first row after `offset` that has one, or 0."""
    if not offset:
        first = _first_line(path, _HEAD_DECODER)
        if first is not None and (time_ns := parse_time(first.timestamp, zone)):
            return time_ns

    for row, _ in RecordReader(path, _HEAD_DECODER, Output()).records(offset, buffer=HEAD_BUFFER):
        if time_ns := parse_time(row.timestamp, zone):
            return time_ns
    return 0


def first_directory(path: str) -> str:
    """Return the working directory of the first row that has one, or an empty string."""
    for row, _ in RecordReader(path, _HEAD_DECODER, Output()).records(buffer=HEAD_BUFFER):
        if row.cwd:
            return row.cwd
    return ""


def agent_of(path: str) -> str | None:
    """Return the id of the agent that a file's name states, or None for a main file."""
    name = os.path.basename(path)
    if name.startswith(paths.SIDE_CALLS_FILE):
        return SIDE_CALLS
    match = paths.AGENT_FILE.match(name)
    return match[1] if match else None


def describe(file: InputFile, zone: tzinfo | None) -> Transcript:
    """Find out which session and agent a transcript belongs to, reading as little of it as possible."""
    if match := paths.subagent_by_path(file.label):
        return Transcript(file, session_id=match[1], agent_id=match[2], named_after_session=True)

    transcript = Transcript(file, agent_id=agent_of(file.label))
    name_in_path = _session_name_in(file.label, is_main=transcript.agent_id is None)
    transcript.named_after_session = paths.UUID.fullmatch(name_in_path) is not None
    session_ids = _read_head(transcript, zone)

    if session_ids and not transcript.named_after_session:
        transcript.session_id = session_ids[0]
    else:
        transcript.session_id = name_in_path or os.path.basename(file.label)
    transcript.other_sessions = set(session_ids) - {transcript.session_id}
    return transcript


def read_meta(agent_path: str) -> AgentMeta | None:
    """Read the description that lies beside a subagent's transcript, if there is one."""
    plain_path = paths.without_extension(agent_path) + paths.META_SUFFIX
    if meta := _first_line(plain_path, META_DECODER):
        return meta

    for path in (plain_path, plain_path + ".gz"):
        records = RecordReader(path, META_DECODER, Output()).records(buffer=HEAD_BUFFER)
        if first := next(records, None):
            return first[0]
    return None


def _session_name_in(path: str, *, is_main: bool) -> str:
    """Return the part of a path in which the CLI puts the session's id, or an empty string."""
    if is_main:
        return os.path.basename(path).partition(".")[0]
    session_folder, found, _ = os.path.abspath(path).rpartition(f"{os.sep}{paths.SUBAGENTS}{os.sep}")
    return os.path.basename(session_folder) if found else ""


def _read_head(transcript: Transcript, zone: tzinfo | None) -> list[str]:
    """Fill in what the rows up to the first response say, and return the session ids in them."""
    session_ids: list[str] = []
    rows = RecordReader(transcript.file.path, _HEAD_DECODER, Output()).records(buffer=HEAD_BUFFER)
    for row, _ in islice(rows, _HEAD_ROWS):
        session_ids += row.session_ids()
        if isinstance(row.plan_content, str):
            time_ns = parse_time(row.timestamp, zone) or 0
            transcript.plan = PlanHandover(time_ns, str(row.slug or ""), plan_digest(row.plan_content))
        if row.type in ("queue-operation", "api-request"):
            if not transcript.begun_ns:
                transcript.begun_ns = parse_time(row.timestamp, zone) or 0
        elif isinstance(row.uuid, str) and not transcript.first_uuid:
            transcript.first_uuid = row.uuid
            transcript.first_ns = parse_time(row.timestamp, zone) or 0
            transcript.first_cwd = row.cwd
            transcript.first_branch = row.git_branch
            if row.is_sidechain is not True and transcript.agent_id != SIDE_CALLS:
                transcript.agent_id = None  # It is a main file, even if somebody named it `agent-…`.

        if row.team_name and row.agent_name and row.agent_name != _LEAD_NAME and transcript.agent_id is None:
            transcript.teammate = f"{row.agent_name}@{row.team_name}"

        knows_enough = transcript.agent_id and transcript.first_uuid and session_ids
        if knows_enough or row.type == "assistant":
            break
    return session_ids


def _first_line(path: str, decoder: msgspec.json.Decoder[T]) -> T | None:
    """Decode the first line of a file as the CLI wrote it. A history has thousands that are opened for this alone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return decoder.decode(file.read(HEAD_BUFFER).partition(b"\n")[0])
    except (OSError, *REJECTED):
        return None
