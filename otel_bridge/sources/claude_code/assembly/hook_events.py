"""This module takes hook payloads out of the envelopes in which we and other people's hooks log them."""

from datetime import tzinfo
from typing import Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_envelopes import find_payload, find_time
from otel_bridge.assembly.hook_senders import sender_of
from otel_bridge.assembly.input_digests import input_digest
from otel_bridge.assembly.lenient_json import fit
from otel_bridge.assembly.wrapped_hooks import HookRun
from otel_bridge.model.findings import Location
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.claude_common.messages import NOTHING

_LONGEST_MS = 1e9  # A hook that took more than these 11 days is damage.


class BatchCall(msgspec.Struct, omit_defaults=True):
    """This is one of the tool calls that a PostToolBatch event lists."""

    tool_use_id: str = ""
    tool_name: str = ""
    tool_input: Raw = NOTHING
    tool_response: Raw = NOTHING


class HookPayload(msgspec.Struct, omit_defaults=True):
    """These are the fields that we read of what Claude Code gives to a hook, for any event."""

    hook_event_name: str = ""
    session_id: str = ""
    transcript_path: str | None = None
    cwd: str | None = None
    prompt_id: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    prompt: str | None = None
    prompt_length: int = 0  # The worker adds this when it cuts the prompt down.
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
    reason: str | None = None
    mcp_server_name: str | None = None
    action: str | None = None


class HookEvent(msgspec.Struct):
    """A hook event is a payload together with what its envelope says."""

    time_ns: int  # This is 0 where the log has no times.
    payload: HookPayload
    location: Location
    input_digest: str = ""  # A PermissionRequest names its call only by the input.
    traceparent: str = ""
    is_in_order: bool = True  # Nothing says in which order events happened if they have neither times nor one file.
    run: HookRun | None = None  # This is set if the event was logged around one of the user's own hooks.

    @property
    def blocks_prompt(self) -> bool:
        """Say whether a hook of the user's refused the prompt, so that the model never saw it."""
        return self.run is not None and self.payload.hook_event_name == "UserPromptSubmit" and self.run.refuses


_PAYLOAD_DECODER = msgspec.json.Decoder(HookPayload, strict=False)
_RUN_DECODER = msgspec.json.Decoder(HookRun)


def is_hook_event(record: dict[str, Any]) -> bool:
    """Say whether a record holds a hook payload of Claude Code. So can an event of claude-mpm, which has a subtype."""
    payload = find_payload(record)
    return "subtype" not in record and payload is not None and sender_of(payload) is None


def other_sender(record: dict[str, Any]) -> str:
    """Name the agent whose hook payload a record holds, if that is not Claude Code."""
    sender = sender_of(find_payload(record) or {})
    return "" if sender is None else sender.title


def read_hook_event(record: dict[str, Any], location: Location, zone: tzinfo | None) -> HookEvent:
    """Read the hook event in a record. Raise ValueError if it holds none."""
    fields = find_payload(record)
    if fields is None:
        raise ValueError("not a hook event: it has no hook_event_name and session_id")
    payload, _ = fit(fields, _PAYLOAD_DECODER)
    time_ns = find_time(record, zone) or find_time(fields, zone)
    event = HookEvent(time_ns, payload, location, traceparent=text(record, "traceparent"))
    if payload.hook_event_name in ("PreToolUse", "PermissionRequest"):
        # A journal may not keep the input, so it keeps the digest.
        event.input_digest = text(record, "input_digest") or input_digest(fields.get("tool_input"))
    if isinstance(record.get("hook"), dict):
        event.run, _ = fit(record["hook"], _RUN_DECODER)
    elif time_ns:
        _read_ace_run(record, event)
    return event


def _read_ace_run(record: dict[str, Any], event: HookEvent) -> None:
    """Add the hook run that the ACE plugin describes. It logs the event when its hook has ended."""
    duration_ms = record.get("execution_time_ms")
    if not isinstance(duration_ms, int | float) or not 0 <= duration_ms < _LONGEST_MS:
        return
    code = record.get("exit_code")
    event.run = HookRun("ace", event.time_ns, exit_code=code if isinstance(code, int) else None)
    event.time_ns -= int(duration_ms * MILLISECOND)
