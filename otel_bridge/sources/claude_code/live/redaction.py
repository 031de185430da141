"""This cuts a hook event down to what spans need at the content level, since it is on disk until its round is over."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.input_digests import input_digest
from otel_bridge.hook.redaction import mask_value, redact_command, redact_text
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.prompts import NOTIFICATION, NOTIFICATION_TAGS, notifications
from otel_bridge.sources.claude_common.outcomes import outcome_marker
from otel_bridge.sources.claude_common.tools import SHELL_TOOLS, SUMMARY_FIELDS, skill_name

# These fields hold no text of the user's.
_PLAIN_FIELDS = (
    "hook_event_name",
    "session_id",
    "transcript_path",
    "cwd",
    "prompt_id",
    "agent_id",
    "agent_type",
    "tool_name",
    "tool_use_id",
    "duration_ms",
    "is_interrupt",
    "source",
    "trigger",
    "mcp_server_name",
    "action",
)
# These fields of a result link a call to the work that it started.
_LINK_IDS = ("agentId", "resumedAgentId", "revivedAgentId", "backgroundTaskId")
_LINK_FIELDS = (*_LINK_IDS, "status", "isAsync")


def redact(event: Record, policy: ContentPolicy) -> Record:
    """Return the event with a payload that has only the fields which are known to be needed."""
    payload = event["payload"]
    kept = {key: payload[key] for key in _PLAIN_FIELDS if isinstance(payload.get(key), str | int | float)}
    kept |= _input_and_response(payload, policy)
    if isinstance(payload.get("tool_calls"), list):
        kept["tool_calls"] = [_batch_call(call, policy) for call in payload["tool_calls"] if isinstance(call, dict)]
    if "prompt" in payload:
        kept |= _prompt(text(payload, "prompt"), policy)
    if payload.get("reason") == "clear":  # The reasons of other events are free text.
        kept["reason"] = "clear"
    if "error" in payload:
        kept["error"] = _result_text(text(payload, "error"), policy)
    if "last_assistant_message" in payload:
        kept["last_assistant_message"] = redact_text(text(payload, "last_assistant_message"), policy)

    redacted = event | {"payload": kept}
    if "tool_input" in payload:
        # A PermissionRequest names its call only by the input, which may be cut away here.
        redacted["input_digest"] = input_digest(payload["tool_input"])
    return redacted


def _batch_call(call: Record, policy: ContentPolicy) -> Record:
    names = {"tool_use_id": text(call, "tool_use_id"), "tool_name": text(call, "tool_name")}
    return names | _input_and_response(call, policy)


def _input_and_response(call: Record, policy: ContentPolicy) -> Record:
    if policy.level is Level.FULL:
        return {key: mask_value(call[key], policy) for key in ("tool_input", "tool_response") if key in call}

    kept: Record = {}
    arguments = call.get("tool_input")
    if isinstance(arguments, dict):
        kept["tool_input"] = _arguments(text(call, "tool_name"), arguments, policy)
    response = call.get("tool_response")
    if isinstance(response, str):
        kept["tool_response"] = _result_text(response, policy)
    elif isinstance(response, dict) and response.keys() & _LINK_IDS:
        kept["tool_response"] = policy.masked_tree({key: response[key] for key in _LINK_FIELDS if key in response})
    return kept


def _arguments(tool_name: str, arguments: Record, policy: ContentPolicy) -> Record:
    """Keep the arguments that a span's name, attributes and summary are made of."""
    shown = SUMMARY_FIELDS if policy.level is Level.SUMMARY else ()
    kept: Record = {}
    for key in (*shown, "subagent_type"):
        if value := text(arguments, key):
            kept[key] = policy.line(value)
    if policy.level is Level.NONE:
        if tool_name in SHELL_TOOLS:
            command = text(arguments, "command")
            if executable := redact_command(command, policy, is_powershell=tool_name == "PowerShell"):
                kept["command"] = executable
        elif tool_name == "Skill":
            kept["skill"] = policy.label(skill_name(arguments))
    if arguments.get("run_in_background"):
        kept["run_in_background"] = True
    return kept


def _prompt(prompt: str, policy: ContentPolicy) -> Record:
    """Return the fields for a prompt. Of a notification that background work has ended, the ids and the status stay."""
    if not prompt.startswith(NOTIFICATION_TAGS) or policy.level is Level.FULL:
        return {"prompt": redact_text(prompt, policy), "prompt_length": len(prompt)}
    tags = "<task-id>{}</task-id><tool-use-id>{}</tool-use-id><status>{}</status>"
    parts = [NOTIFICATION + tags.format(*map(policy.label, fields)) for fields in notifications(prompt)]
    return {"prompt": "".join(parts)}


def _result_text(result: str, policy: ContentPolicy) -> str:
    """Redact a result or an error, so that the call's outcome can still be told from it."""
    if policy.level is Level.NONE:
        return outcome_marker(result)
    return redact_text(result, policy)
