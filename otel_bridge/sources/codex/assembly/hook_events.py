"""This module reads the hook events of Codex, as the worker or a user's log gives them."""

from datetime import tzinfo
from typing import Any

import msgspec

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_envelopes import find_payload, find_time
from otel_bridge.assembly.hook_senders import sender_of
from otel_bridge.assembly.input_digests import input_digest
from otel_bridge.assembly.lenient_json import fit
from otel_bridge.assembly.wrapped_hooks import HookRun
from otel_bridge.sources.codex.assembly import SERVICE
from otel_bridge.sources.codex.assembly.records import Count, TokenUsage


class HookPayload(msgspec.Struct):
    """This is what Codex gives a hook. `session_id` is always the root thread, and `agent_id` a subagent's thread."""

    hook_event_name: str
    session_id: str
    transcript_path: str | None = None
    agent_transcript_path: str | None = None
    cwd: str | None = None
    model: str | None = None
    turn_id: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    prompt: str | None = None
    prompt_length: Count = 0  # A journal has this where it has cut the prompt.
    last_assistant_message: str | None = None
    trigger: str | None = None
    tool_name: str | None = None
    tool_use_id: str | None = None
    tool_input: Any = None
    tool_response: Any = None
    request_id: str | None = None
    response_id: str | None = None
    status: str | None = None
    error: str | None = None
    token_usage: TokenUsage | None = None


class HookEvent(msgspec.Struct):
    """A hook event is a payload together with what its envelope says."""

    time_ns: int  # This is 0 where a log has no times.
    payload: HookPayload
    input_digest: str = ""  # A PermissionRequest names its call only by the input.
    traceparent: str = ""
    run: HookRun | None = None  # This is set if the event was logged around one of the user's own hooks.

    @property
    def thread_id(self) -> str:
        return self.payload.agent_id or self.payload.session_id

    @property
    def rollout_path(self) -> str:
        """Return the path of the thread's own file. At SubagentStop, `transcript_path` is the parent's."""
        if self.payload.hook_event_name == "SubagentStop":
            return self.payload.agent_transcript_path or ""
        return self.payload.transcript_path or ""


_PAYLOAD_DECODER = msgspec.json.Decoder(HookPayload)
_RUN_DECODER = msgspec.json.Decoder(HookRun)


def is_hook_event(record: dict[str, Any]) -> bool:
    """Say whether a record holds a hook payload with the signs of Codex."""
    sender = sender_of(find_payload(record) or {})
    return sender is not None and sender.name == SERVICE


def read_hook_event(record: dict[str, Any], zone: tzinfo | None = None) -> HookEvent:
    """Read the hook event in a record. Raise ValueError if it holds none."""
    fields = find_payload(record)
    if fields is None:
        raise ValueError("not a hook event: it has no hook_event_name and session_id")
    payload, _ = fit(fields, _PAYLOAD_DECODER)
    time_ns = find_time(record, zone) or find_time(fields, zone)
    event = HookEvent(time_ns, payload, traceparent=text(record, "traceparent"))
    if payload.hook_event_name in ("PreToolUse", "PermissionRequest"):
        # A journal may not keep the input, so it keeps the digest.
        event.input_digest = text(record, "input_digest") or digest_of(payload.tool_input)
    if isinstance(record.get("hook"), dict):
        event.run, _ = fit(record["hook"], _RUN_DECODER)
    return event


def digest_of(tool_input: Any) -> str:
    """Return the digest of a call's input. A request for permission adds its reason to a command."""
    if isinstance(tool_input, dict) and "command" in tool_input:
        return input_digest(tool_input["command"])
    return input_digest(tool_input)
