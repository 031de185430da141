"""Hook payloads, out of the envelopes in which we and other people's hooks log them."""

from dataclasses import dataclass
from datetime import tzinfo
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.lenient_json import fit, to_json
from otel_bridge.model.findings import Location
from otel_bridge.model.times import MILLISECOND, parse_time
from otel_bridge.sources.claude_code.assembly.rows import NOTHING


class BatchCall(msgspec.Struct, omit_defaults=True):
    tool_use_id: str = ""
    tool_name: str = ""
    tool_input: Raw = NOTHING
    tool_response: Raw = NOTHING


class HookPayload(msgspec.Struct, omit_defaults=True):
    hook_event_name: str = ""
    session_id: str = ""
    transcript_path: str | None = None
    cwd: str | None = None
    prompt_id: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    prompt: str | None = None
    tool_name: str = ""
    tool_use_id: str | None = None
    tool_input: Raw = NOTHING
    tool_response: Raw = NOTHING
    tool_calls: list[BatchCall] = []
    duration_ms: float | None = None
    error: Raw = NOTHING
    is_interrupt: bool | None = None
    last_assistant_message: str | None = None
    source: str | None = None
    trigger: str | None = None


class InnerSpan(msgspec.Struct, omit_defaults=True):
    """A span made inside a decorated hook. Ids are in hex."""

    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any] = {}
    events: list[tuple[str, int, dict[str, Any]]] = []
    error: str = ""


class HookRun(msgspec.Struct, omit_defaults=True):
    """One run of somebody's own hook. It began at the time of its event."""

    name: str
    end_ns: int
    span_id: str = ""
    exit_code: int | None = None
    verdict: str = ""
    reason: str = ""
    spans: list[InnerSpan] = []


@dataclass(slots=True)
class HookEvent:
    time_ns: int  # 0 where the log has no times
    payload: HookPayload
    location: Location
    input_digest: str = ""  # PermissionRequest names its call only by the input
    traceparent: str = ""
    run: HookRun | None = None


_PAYLOAD = msgspec.json.Decoder(HookPayload, strict=False)
_RUN = msgspec.json.Decoder(HookRun)
_TIME_KEYS = ("received_ns", "timestamp", "logged_at")


def is_hook_event(record: dict[str, Any]) -> bool:
    return "subtype" not in record and _payload_in(record) is not None  # claude-mpm's events have one


def read_hook_event(record: dict[str, Any], location: Location, zone: tzinfo | None) -> HookEvent:
    """Raises ValueError if `record` holds no hook payload."""
    fields = _payload_in(record)
    if fields is None:
        raise ValueError("not a hook event: it has no hook_event_name and session_id")
    payload, _ = fit(fields, _PAYLOAD)
    times = (parse_time(holder.get(key), zone) for holder in (record, fields) for key in _TIME_KEYS)
    event = HookEvent(next(filter(None, times), 0), payload, location, traceparent=text(record, "traceparent"))
    if payload.hook_event_name in ("PreToolUse", "PermissionRequest"):
        digest = blake2b(to_json(fields.get("tool_input")), digest_size=4).hexdigest()
        event.input_digest = text(record, "input_digest") or digest
    if isinstance(record.get("hook"), dict):
        event.run, _ = fit(record["hook"], _RUN)
    elif event.time_ns and isinstance(took := record.get("execution_time_ms"), int | float) and 0 <= took < 1e9:
        # The ACE plugin logs this when its hook has ended.
        code = record.get("exit_code")
        event.run = HookRun("ace", event.time_ns, exit_code=code if isinstance(code, int) else None)
        event.time_ns -= int(took * MILLISECOND)
    return event


def _payload_in(record: dict[str, Any]) -> dict[str, Any] | None:
    for holder in (record.get("payload"), record.get("event_data"), record.get("raw_input"), record):
        if isinstance(holder, dict) and text(holder, "hook_event_name") and text(holder, "session_id"):
            return holder
    return None
