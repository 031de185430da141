"""Cuts a hook event down to what spans need at the content level, since it stays on disk until its round is over."""

import re
from hashlib import blake2b
from typing import Any

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.lenient_json import load, to_json
from otel_bridge.model import names
from otel_bridge.privacy.commands import executable_of
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.content_names import CONTENT, TEXT
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.prompts import NOTIFICATION, notifications
from otel_bridge.sources.claude_common.tools import SUMMARY_FIELDS

_KEPT = (
    *("hook_event_name", "session_id", "transcript_path", "cwd", "prompt_id", "agent_id", "agent_type", "tool_name"),
    *("tool_use_id", "duration_ms", "is_interrupt", "source", "trigger"),
)
_LINKS = ("agentId", "resumedAgentId", "revivedAgentId", "backgroundTaskId", "status", "isAsync")
# The beginnings of error texts by which an outcome is told.
_TELLING = re.compile(r"(?:Error: )?Exit code \d{1,9}\b|<tool_use_error>|The user doesn't want to|PreToolUse:")
_EXCEPTION_TEXT = (names.EXCEPTION_MESSAGE, names.EXCEPTION_STACKTRACE)
_WITHHELD = {Level.NONE: TEXT, Level.SUMMARY: CONTENT, Level.FULL: frozenset[str]()}


def redact(record: dict[str, Any], policy: ContentPolicy) -> dict[str, Any]:
    payload = record["payload"]
    kept = {key: payload[key] for key in _KEPT if isinstance(payload.get(key), str | int | float)}
    kept |= _call(payload, policy)
    if isinstance(calls := payload.get("tool_calls"), list):
        kept["tool_calls"] = [
            {key: text(call, key) for key in ("tool_use_id", "tool_name")} | _call(call, policy)
            for call in calls
            if isinstance(call, dict)
        ]
    if "prompt" in payload:
        kept["prompt"] = _prompt(text(payload, "prompt"), policy)
    for key in payload.keys() & {"error", "last_assistant_message"}:
        kept[key] = _text(text(payload, key), policy)
    result = record | {"payload": kept}
    if "tool_input" in payload:
        result["input_digest"] = blake2b(to_json(payload["tool_input"]), digest_size=4).hexdigest()
    if run := record.get("hook"):
        spans = [_inner_span(span, policy) for span in run["spans"]]
        result["hook"] = run | {
            "name": policy.label(run["name"]),
            "reason": _text(run["reason"], policy),
            "spans": spans,
        }
    return result


def _call(call: dict[str, Any], policy: ContentPolicy) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    arguments = call.get("tool_input")
    response = call.get("tool_response")
    if policy.level is Level.FULL:
        return {key: _whole(call[key], policy) for key in ("tool_input", "tool_response") if key in call}
    if isinstance(arguments, dict):
        shown = SUMMARY_FIELDS if policy.level is Level.SUMMARY else ("skill",)
        fields = {key: policy.line(value) for key in (*shown, "subagent_type") if (value := text(arguments, key))}
        if "command" not in fields and (executable := executable_of(text(arguments, "command"))):
            fields["command"] = policy.label(executable)
        kept["tool_input"] = fields | ({"run_in_background": True} if arguments.get("run_in_background") else {})
    if isinstance(response, dict) and response.keys() & _LINKS[:4]:
        kept["tool_response"] = policy.masked_tree({key: response[key] for key in response.keys() & _LINKS})
    elif isinstance(response, str):
        kept["tool_response"] = _text(response, policy)
    return kept


def _prompt(text: str, policy: ContentPolicy) -> str:
    if text.startswith(NOTIFICATION) and policy.level is not Level.FULL:
        tags = "<task-id>{}</task-id><tool-use-id>{}</tool-use-id><status>{}</status>"
        return "".join(NOTIFICATION + tags.format(*map(policy.label, each)) for each in notifications(text))
    return _text(text, policy).ljust(len(text))  # its length is an attribute


def _text(text: str, policy: ContentPolicy) -> str:
    if policy.level is Level.NONE:
        return match[0] if (match := _TELLING.match(text)) else ""
    return policy.line(text) if policy.level is Level.SUMMARY else str(policy.content({"": text})[""])


def _whole(value: Any, policy: ContentPolicy) -> Any:
    text = str(policy.content({"": value}).get("", "null"))
    return text if isinstance(value, str) else load(text.encode())


def _inner_span(span: dict[str, Any], policy: ContentPolicy) -> dict[str, Any]:
    events = [[policy.label(name), time_ns, _attributes(fields, policy)] for name, time_ns, fields in span["events"]]
    masked = {"attributes": _attributes(span["attributes"], policy), "events": events}
    return span | masked | {"name": policy.label(span["name"]), "error": _text(span["error"], policy)}


def _attributes(attributes: dict[str, Any], policy: ContentPolicy) -> Any:
    """The hook's process may have another content level, and other tracers in it know of none."""
    kept = {name: value for name, value in attributes.items() if name not in _WITHHELD[policy.level]}
    errors = {name: _text(text(attributes, name), policy) for name in _EXCEPTION_TEXT if name in attributes}
    return policy.masked_tree(kept | errors)
