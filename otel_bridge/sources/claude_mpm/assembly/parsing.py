"""Reads the fields of an unwrapped event into an `MpmEvent`."""

import json
from typing import Any

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.fields import identifier, mapping, number, text
from otel_bridge.assembly.projects import project_attributes
from otel_bridge.model import ids, names
from otel_bridge.model.span import Outcome
from otel_bridge.model.times import MILLISECOND
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_common.tools import SPAWNING_TOOLS, tool_attributes, tool_summary
from otel_bridge.sources.claude_mpm.assembly.envelopes import UnwrappedEvent, has_fraction, time_of
from otel_bridge.sources.claude_mpm.assembly.events import SERVICE, UNKNOWN_NAME, MpmEvent, MpmEventType

# The shell hook passes on what it does not know under Claude Code's own name.
_TYPES_BY_SUBTYPE = {event_type.value: event_type for event_type in MpmEventType} | {
    "PostToolUseFailure": MpmEventType.TOOL_END,
    "StopFailure": MpmEventType.STOP,
    "SubagentStart": MpmEventType.AGENT_START,
    "SessionEnd": MpmEventType.SESSION_END,
}
SUBTYPES_WITHOUT_SPAN = frozenset(
    {
        "command_acknowledged",
        "config_change",
        "notification",
        "permission_request",
        "session_start",
        "task_completed",
        "teammate_idle",
        "todo_updated",
        "token_usage_updated",
        "worktree_create",
        "worktree_remove",
        "InstructionsLoaded",
        "Interrupt",
        "MessageDisplay",
        "PermissionRequest",
        "PostCompact",
        "PostToolBatch",
        "PreCompact",
        "UserPromptExpansion",
    }
)
_OUTCOMES_BY_STATUS = {
    "error": Outcome.ERROR,
    "failed": Outcome.ERROR,
    "failure": Outcome.ERROR,
    "timeout": Outcome.ERROR,
    "blocked": Outcome.DENIED,
    "denied": Outcome.DENIED,
    "cancelled": Outcome.INTERRUPTED,
    "interrupt": Outcome.INTERRUPTED,
    "interrupted": Outcome.INTERRUPTED,
    "user_cancel": Outcome.INTERRUPTED,
    "user_stop": Outcome.INTERRUPTED,
}
# Python reports a signal as a negative exit code, and Windows has 32-bit codes.
_LOWEST_EXIT_CODE = -(2**31)


def read_event(found: UnwrappedEvent, options: Options) -> MpmEvent | None:
    """Return the event, with no more text than the content level lets out, or None if its subtype makes no span."""
    event_type = _TYPES_BY_SUBTYPE.get(found.subtype)
    if event_type is None:
        return None
    if found.subtype == "StopFailure" and identifier(found.fields, "agent_id"):
        event_type = MpmEventType.AGENT_STOP
    session_id = identifier(found.fields, "session_id", "sessionId")
    event = MpmEvent(event_type, _digest(session_id), key="")
    event.time_ns, event.timing = time_of(found, options.zone)
    _read_common_fields(event, found, session_id)
    _read_outcome(event, found)
    _read_fields_of_type(event, found, session_id)
    _derive_identity(event, found)
    if options.level is not Level.FULL:
        event.content = None
    if options.level is Level.NONE:
        event.summary = ""
        event.error = ""
    return event


def _read_common_fields(event: MpmEvent, found: UnwrappedEvent, session_id: str) -> None:
    fields = found.fields
    event.call_id = _digest(_call_id_in(fields))
    correlation_id = identifier(fields, "correlation_id")
    event.correlation_id = _digest(correlation_id)
    if correlation_id:
        event.attributes[names.CORRELATION_ID] = correlation_id
    event.is_forwarded = found.is_forwarded
    if session_id:
        event.attributes[names.SESSION_ID] = session_id
        event.attributes[names.CONVERSATION_ID] = session_id
    branch = text(fields, "git_branch")
    if branch == "Unknown":  # The Python hook says this outside a repository.
        branch = ""
    event.context = project_attributes(text(fields, "working_directory", "cwd"), branch)
    if names.BRANCH in event.context:
        event.attributes[names.BRANCH] = branch
    duration_ms = number(fields, "duration_ms")
    # A longer duration would put the start before 1970, which OTLP cannot express.
    if duration_ms is not None and duration_ms * MILLISECOND < event.time_ns:
        event.duration_ns = round(duration_ms * MILLISECOND)


def _read_outcome(event: MpmEvent, found: UnwrappedEvent) -> None:
    fields = found.fields
    status = text(fields, "status", "reason").lower()
    if fields.get("is_interrupt") is True or mapping(fields, "tool_response").get("interrupted") is True:
        event.outcome = Outcome.INTERRUPTED
    elif status in _OUTCOMES_BY_STATUS:
        event.outcome = _OUTCOMES_BY_STATUS[status]
    elif _has_failed(event.type, found):
        event.outcome = Outcome.ERROR
    else:
        return
    event.error = text(fields, "error", "error_message") or text(mapping(fields, "result_summary"), "error_preview")
    if event.outcome is Outcome.ERROR:
        if status == "timeout":
            event.error_type = "timeout"
        elif event.type is MpmEventType.TOOL_END:
            event.error_type = "tool_error"


def _has_failed(event_type: MpmEventType, found: UnwrappedEvent) -> bool:
    """Tell whether an event without a telling status reports a failure."""
    success = found.fields.get("success")
    if found.subtype.endswith("Failure") or success is False:
        return True
    if event_type is MpmEventType.TOOL_END and success is not True:
        return bool(number(found.fields, "exit_code", _LOWEST_EXIT_CODE))
    return False


def _read_fields_of_type(event: MpmEvent, found: UnwrappedEvent, session_id: str) -> None:
    fields = found.fields
    match event.type:
        case MpmEventType.TOOL_START | MpmEventType.TOOL_END:
            _read_tool(event, fields)
        case MpmEventType.AGENT_START | MpmEventType.AGENT_STOP:
            _read_agent(event, fields, session_id)
            # Claude Code's own helper agents have no type, and only a stop.
            event.is_expected = found.is_forwarded and found.details.get("agent_type") == ""
        case MpmEventType.HOOK:
            event.name = text(fields, "hook_name", "hook_type", "hook_event_type") or UNKNOWN_NAME
            event.attributes[names.HOOK_EVENT] = text(fields, "hook_event_type", "hook_type") or event.name
        case MpmEventType.PROMPT:
            _read_message(event, fields, "prompt", names.PROMPT_LENGTH)
        case MpmEventType.RESPONSE:
            _read_message(event, fields, "response", names.RESPONSE_LENGTH)
        case MpmEventType.STOP | MpmEventType.SESSION_END:
            event.content = text(fields, "last_assistant_message") or None
            # This flag means that a hook had refused the round's first stop.
            event.is_expected = fields.get("stop_hook_active") is True


def _read_tool(event: MpmEvent, fields: dict[str, Any]) -> None:
    arguments = mapping(fields, "tool_input") or mapping(fields, "tool_parameters")
    is_end = event.type is MpmEventType.TOOL_END
    event.name = text(fields, "tool_name") or UNKNOWN_NAME
    event.summary = tool_summary(arguments)
    event.agent_id = _digest(identifier(fields, "agent_id"))
    event.attributes |= tool_attributes(event.name, arguments, event.error if is_end else "")
    if event.name in SPAWNING_TOOLS:
        asked_for = text(mapping(fields, "delegation_details"), "agent_type") or text(arguments, "subagent_type")
        event.agent_type = _comparable_agent_type(asked_for)
    labels = {
        names.TOOL_CALL_ID: _call_id_in(fields),
        names.OPERATION_TYPE: text(fields, "operation_type"),
        names.SECURITY_RISK: text(fields, "security_risk"),
    }
    event.attributes |= {name: value for name, value in labels.items() if value}
    if is_end:
        _read_tool_result(event, fields)
    else:
        event.content = arguments or None


def _read_tool_result(event: MpmEvent, fields: dict[str, Any]) -> None:
    for key in ("tool_response", "output", "result_summary"):
        if key in fields:
            event.content = fields[key]
            break
    exit_code = number(fields, "exit_code", _LOWEST_EXIT_CODE)
    if exit_code is not None:
        event.attributes[names.EXIT_CODE] = int(exit_code)
    output_size = number(fields, "output_size")
    if output_size is not None:
        event.attributes[names.OUTPUT_SIZE] = int(output_size)
    if event.duration_ns is not None:
        event.attributes[names.EXECUTION_MS] = event.duration_ns / MILLISECOND


def _read_agent(event: MpmEvent, fields: dict[str, Any], session_id: str) -> None:
    event.name = text(fields, "agent_type", "subagent_type") or UNKNOWN_NAME
    event.agent_type = _comparable_agent_type(event.name)
    event.summary = text(fields, "description", "prompt")
    content_key = "prompt" if event.type is MpmEventType.AGENT_START else "last_assistant_message"
    event.content = text(fields, content_key) or None
    # The Python hook makes up a start for each Task call, with an id that all agents of a type share.
    made_up_ids = (f"{event.name}_{session_id}", f"{event.name}_{session_id[:8]}")
    agent_id = identifier(fields, "agent_id")
    if agent_id and agent_id not in made_up_ids:
        event.agent_id = _digest(agent_id)
        event.attributes[names.AGENT_ID] = agent_id


def _read_message(event: MpmEvent, fields: dict[str, Any], prefix: str, length_attribute: str) -> None:
    """Read a prompt or a response, whose fields all begin with `prefix`."""
    event.summary = text(fields, f"{prefix}_text", prefix, f"{prefix}_preview")
    event.content = event.summary or None
    event.attributes[length_attribute] = int(number(fields, f"{prefix}_length") or len(event.summary))


def _derive_identity(event: MpmEvent, found: UnwrappedEvent) -> None:
    """Set the event's key, and its fingerprint if a repeat can be told from another event."""
    event.key = _digest(
        event.session, event.type, str(event.time_ns), event.call_id, event.correlation_id, event.agent_id, event.name
    )
    has_an_id = bool(event.call_id or event.correlation_id)
    # The ends of parallel calls can be equal in all but their time, so a coarse time cannot prove a repeat of one.
    time_is_telling = has_fraction(event.time_ns) if event.type is MpmEventType.TOOL_END else event.time_ns != 0
    if has_an_id or time_is_telling:
        event.fingerprint = _digest(event.key, _canonical_json(found.details), identifier(found.envelope, "id"))


def _call_id_in(fields: dict[str, Any]) -> str:
    return identifier(fields, "tool_use_id", "tool_call_id")


def _comparable_agent_type(agent_type: str) -> str:
    """Return the same value for "Research Agent" and "research", and an empty one for an unknown type."""
    letters = "".join(character for character in agent_type.lower() if character.isalnum())
    bare_type = letters.removesuffix("agent")
    return "" if bare_type == UNKNOWN_NAME else _digest(bare_type)


def _canonical_json(details: dict[str, Any]) -> str:
    try:
        return json.dumps(details, sort_keys=True)
    except RecursionError:
        # A post can be nested just deeply enough to be read but not written. Its key still identifies it.
        return ""


def _digest(*parts: str) -> str:
    """Return a hash of the parts, which is empty if they all are."""
    return ids.trace_id(SERVICE, *parts).hex() if any(parts) else ""
