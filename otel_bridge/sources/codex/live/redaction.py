"""This cuts a hook event down to what spans need at the content level, since it is on disk until its round is over."""

from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import label, mapping, text
from otel_bridge.assembly.lenient_json import to_json
from otel_bridge.hook.redaction import mask_value, redact_command, redact_text
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.sources.codex.assembly import tools
from otel_bridge.sources.codex.assembly.hook_events import digest_of
from otel_bridge.sources.codex.assembly.hook_replay import tool_of

# These fields hold no text of the user's.
_PLAIN_FIELDS = (
    "hook_event_name",
    "session_id",
    "transcript_path",
    "agent_transcript_path",
    "cwd",
    "model",
    "turn_id",
    "agent_id",
    "agent_type",
    "trigger",
    "tool_name",
    "tool_use_id",
    "request_id",
    "response_id",
    "status",
)
_TEXT_FIELDS = ("prompt", "last_assistant_message", "error")


def redact(event: Record, policy: ContentPolicy) -> Record:
    """Return the event with a payload that has only the fields which are known to be needed."""
    payload = event["payload"]
    name = text(payload, "hook_event_name")
    tool = tool_of(text(payload, "tool_name"))
    kept: Record = {key: payload[key] for key in _PLAIN_FIELDS if text(payload, key)}
    kept |= {key: redact_text(payload[key], policy) for key in _TEXT_FIELDS if text(payload, key)}
    if "prompt" in kept:
        kept["prompt_length"] = len(payload["prompt"])
    if usage := mapping(payload, "token_usage"):
        kept["token_usage"] = {key: value for key, value in usage.items() if type(value) is int}
    if name == "PreToolUse":
        kept["tool_input"] = _input(tool, payload.get("tool_input"), policy)
    elif name == "PostToolUse":
        kept["tool_response"] = _response(tool, payload.get("tool_response"), policy)

    redacted = event | {"payload": kept}
    if name in ("PreToolUse", "PermissionRequest"):
        redacted["input_digest"] = digest_of(payload.get("tool_input"))
    return redacted


def _input(tool: str, arguments: Any, policy: ContentPolicy) -> Any:
    """Keep what a span's attributes and summary are made of, and the subagent that a call is for."""
    if policy.level is Level.FULL:
        return mask_value(arguments, policy)
    fields = arguments if isinstance(arguments, dict) else {}
    if tool in tools.SHELL_TOOLS:
        return {"command": redact_command(tools.command_line(fields.get("command")), policy)}
    kept = {"summary": redact_text(tools.summary_of(tool, arguments), policy)}
    if tool in tools.LAUNCHING_TOOLS:
        kept["id"] = policy.label(label(fields, "target", "id"))
    return kept


def _response(tool: str, response: Any, policy: ContentPolicy) -> Any:
    if policy.level is Level.FULL:
        return mask_value(response, policy)
    answer = tools.decoded(response) if tool == tools.SPAWN else None
    if not isinstance(answer, dict):
        return ""
    return to_json({"agent_id": policy.label(label(answer, "agent_id"))}).decode()
