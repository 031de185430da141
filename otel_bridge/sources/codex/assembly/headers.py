"""The first line of a rollout says whose thread it is, and what it has inherited."""

import re
from typing import Any

import msgspec

from otel_bridge.assembly.fields import count, label, mapping, text
from otel_bridge.model.times import MILLISECOND, parse_time

_UUID_7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


class Header(msgspec.Struct, omit_defaults=True):
    """Describes a thread as one of its files does. Journals on users' disks hold it."""

    thread_id: str
    root_id: str = ""  # Only later versions state the root thread of a subagent.
    parent_id: str = ""  # This is set for a subagent.
    start_ns: int = 0
    cwd: str = ""
    branch: str = ""
    version: str = ""
    provider: str = ""
    agent_name: str = ""
    is_spawned: bool = False  # A tool call has started it. Codex starts others itself, such as a review.
    is_fork: bool = False
    continues_history: bool = False  # Its running totals go on from those in another file.
    first_own_ordinal: int = 0  # The lines before this one are copies.
    is_bare: bool = False  # The file has items without envelopes and times.
    is_from_hooks: bool = False  # The thread has no file.


def is_bare_header(record: dict[str, Any]) -> bool:
    """Say whether a record begins a rollout of the oldest format."""
    return record.keys() >= {"id", "timestamp", "instructions"} and "type" not in record


def read_header(record: dict[str, Any]) -> Header | None:
    """Return what the first record of a rollout says, or None if it is no header."""
    is_bare = "type" not in record and "timestamp" in record
    if not is_bare and record.get("type") != "session_meta":
        return None
    fields = record if is_bare else mapping(record, "payload")
    if not text(fields, "id"):
        return None

    source = mapping(fields, "source")
    spawn = mapping(mapping(source, "subagent"), "thread_spawn")
    parent_id = text(fields, "parent_thread_id") or text(spawn, "parent_thread_id")
    root_id = text(fields, "session_id")  # Codex's migration gives a subagent its own id here.
    helper_name = label(source, "subagent") or label(mapping(source, "subagent"), "other")
    return Header(
        thread_id=text(fields, "id"),
        root_id=root_id if parent_id and root_id != text(fields, "id") else "",
        parent_id=parent_id,
        start_ns=parse_time(fields.get("timestamp")) or parse_time(record.get("timestamp")) or 0,
        cwd=text(fields, "cwd"),
        branch=text(mapping(fields, "git"), "branch"),
        version=label(fields, "cli_version"),
        provider=label(fields, "model_provider"),
        agent_name=label(fields, "agent_role") or label(spawn, "agent_role", "agent_type") or helper_name,
        is_spawned=bool(spawn),
        is_fork=bool(text(fields, "forked_from_id")),
        continues_history=bool(mapping(fields, "history_base")),
        first_own_ordinal=count(fields, "subagent_history_start_ordinal"),
        is_bare=is_bare,
    )


def time_of_id(codex_id: str) -> int | None:
    """Return the time at which the id of a thread or a turn was made. Only a UUID of version 7 holds it."""
    match = _UUID_7.fullmatch(codex_id)
    if match is None:
        return None
    return parse_time(int(match[1] + match[2], 16) * MILLISECOND)
