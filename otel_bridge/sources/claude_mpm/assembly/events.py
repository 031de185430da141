"""One event, reduced to what its span needs. `serve` stores these, so their fields are part of its format."""

import json
from enum import StrEnum
from typing import Any

import msgspec

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.fields import identifier, mapping, number, text
from otel_bridge.assembly.turns import project_attributes
from otel_bridge.model import ids, names
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_common.outcomes import exit_code
from otel_bridge.sources.claude_common.tools import SHELL_TOOLS, SPAWNING_TOOLS, tool_attributes, tool_summary
from otel_bridge.sources.claude_mpm.assembly.envelopes import Unwrapped, time_of


class Step(StrEnum):
    PROMPT = "user_prompt"
    RESPONSE = "assistant_response"
    STOP = "stop"
    TOOL_START = "pre_tool"
    TOOL_END = "post_tool"
    AGENT_START = "subagent_start"
    AGENT_STOP = "subagent_stop"
    HOOK = "hook_execution"
    SESSION_END = "session_end"


# The shell hook passes on what it does not know under Claude Code's own name.
_STEPS = {step.value: step for step in Step} | {
    "PostToolUseFailure": Step.TOOL_END,
    "StopFailure": Step.STOP,
    "SubagentStart": Step.AGENT_START,
    "SessionEnd": Step.SESSION_END,
}
NO_SPAN = frozenset(
    """session_start notification command_acknowledged todo_updated token_usage_updated permission_request config_change
    task_completed teammate_idle worktree_create worktree_remove
    PostToolBatch PreCompact PostCompact PermissionRequest InstructionsLoaded UserPromptExpansion MessageDisplay
    Interrupt""".split()  # noqa: SIM905
)
_STATUSES = {
    **dict.fromkeys(("error", "failed", "failure", "timeout"), Outcome.ERROR),
    **dict.fromkeys(("blocked", "denied"), Outcome.DENIED),
    **dict.fromkeys(("interrupt", "interrupted", "cancelled", "user_stop", "user_cancel"), Outcome.INTERRUPTED),
}


class Event(msgspec.Struct, omit_defaults=True):
    """Ids are digests, so that masking an event before it is stored cannot change how it is paired."""

    step: Step
    session: str
    key: str  # the same for the same event in any envelope; holds nothing of the user's text
    time_ns: int = 0
    timing: Timing = Timing.MEASURED
    arrived_ns: int = 0  # at `serve`
    fingerprint: str = ""  # tells a repeat from another event with the same key; empty if nothing can
    id: str = ""
    alias: str = ""
    agent: str = ""  # the subagent's real id
    is_forwarded: bool = False  # from Claude Code, whose tool calls name their subagent and whose subagents all stop
    is_expected: bool = False  # of a stop: it is no fault that nothing began it
    name: str = ""  # of the tool, the hook or the type of agent
    agent_type: str = ""  # in one spelling, for comparing
    outcome: Outcome = Outcome.OK
    error_type: str = ""
    duration_ns: int | None = None
    attributes: dict[str, Any] = {}
    context: dict[str, Any] = {}  # attributes of the round
    summary: str = ""
    error: str = ""
    content: Any = None


def read_event(found: Unwrapped, options: Options) -> Event | None:
    """None for a subtype that makes no span. Keeps no more of the user's text than the content level lets out."""
    step = _STEPS.get(found.subtype)
    fields = found.fields
    if step is None:
        return None
    if found.subtype == "StopFailure" and identifier(fields, "agent_id"):
        step = Step.AGENT_STOP
    session_id = identifier(fields, "session_id", "sessionId")
    call_id = identifier(fields, "tool_use_id", "tool_call_id")
    event = Event(step, _digest(session_id), "", *time_of(found, options.zone), id=_digest(call_id))
    event.alias = _digest(identifier(fields, "correlation_id"))
    event.is_forwarded = "hook_event_name" in found.details
    branch = text(fields, "git_branch")
    event.context = project_attributes(text(fields, "working_directory", "cwd"), "" if branch == "Unknown" else branch)
    if session_id:
        event.attributes = {names.SESSION_ID: session_id, names.CONVERSATION_ID: session_id}
    if names.BRANCH in event.context:
        event.attributes[names.BRANCH] = branch
    if (duration_ms := number(fields, "duration_ms")) is not None and duration_ms * MILLISECOND < event.time_ns:
        event.duration_ns = round(duration_ms * MILLISECOND)
    _read_outcome(event, found)
    if step in (Step.TOOL_START, Step.TOOL_END):
        _read_tool(event, found, call_id)
    elif step in (Step.AGENT_START, Step.AGENT_STOP):
        _read_agent(event, fields, session_id)
        event.is_expected = event.is_forwarded and found.details.get("agent_type") == ""  # Claude Code's own helpers
    elif step is Step.HOOK:
        event.name = text(fields, "hook_name", "hook_type", "hook_event_type") or "unknown"
        event.attributes[names.HOOK_EVENT] = text(fields, "hook_event_type", "hook_type") or event.name
    elif step is Step.PROMPT:
        _read_text(event, fields, names.PROMPT_LENGTH, "prompt")
    elif step is Step.RESPONSE:
        _read_text(event, fields, names.RESPONSE_LENGTH, "response")
    else:
        event.content = text(fields, "last_assistant_message") or None
        event.is_expected = fields.get("stop_hook_active") is True  # a hook had refused the round's first stop
    event.key = _digest(event.session, step, str(event.time_ns), event.id, event.alias, event.agent, event.name)
    # The ends of parallel calls can be equal in all but their time, so a coarse time cannot prove a repeat.
    if event.id or event.alias or event.time_ns % SECOND or (event.time_ns and step is not Step.TOOL_END):
        event.fingerprint = _digest(event.key, _canonical(found.details), identifier(found.envelope, "id"))
    if options.level is not Level.FULL:
        event.content = None
        if options.level is Level.NONE:
            event.summary = event.error = ""
    return event


def _read_outcome(event: Event, found: Unwrapped) -> None:
    fields = found.fields
    status = text(fields, "status", "reason").lower()
    if fields.get("is_interrupt") is True or mapping(fields, "tool_response").get("interrupted") is True:
        event.outcome = Outcome.INTERRUPTED
    elif status in _STATUSES:
        event.outcome = _STATUSES[status]
    elif (
        found.subtype.endswith("Failure")
        or fields.get("success") is False
        or (event.step is Step.TOOL_END and fields.get("success") is not True and number(fields, "exit_code", -(2**31)))
    ):
        event.outcome = Outcome.ERROR
    if event.outcome is not Outcome.OK:
        event.error = text(fields, "error", "error_message") or text(mapping(fields, "result_summary"), "error_preview")
    if event.outcome is Outcome.ERROR:
        event.error_type = "timeout" if status == "timeout" else "tool_error" if event.step is Step.TOOL_END else ""


def _read_tool(event: Event, found: Unwrapped, call_id: str) -> None:
    fields = found.fields
    attributes = event.attributes
    arguments = mapping(fields, "tool_input") or mapping(fields, "tool_parameters")
    event.name = text(fields, "tool_name") or "unknown"
    event.summary = tool_summary(arguments)
    event.agent = _digest(identifier(fields, "agent_id"))
    attributes.update(tool_attributes(event.name, arguments))
    if event.name in SPAWNING_TOOLS:
        stated = text(mapping(fields, "delegation_details"), "agent_type") or text(arguments, "subagent_type")
        event.agent_type = _spelling(stated)
    for name, value in (
        (names.TOOL_CALL_ID, call_id),
        (names.OPERATION_TYPE, text(fields, "operation_type")),
        (names.SECURITY_RISK, text(fields, "security_risk")),
    ):
        if value:
            attributes[name] = value
    if event.step is Step.TOOL_START:
        event.content = arguments or None
        return
    event.content = next((fields[key] for key in ("tool_response", "output", "result_summary") if key in fields), None)
    code = number(fields, "exit_code", -(2**31))
    if code is None and event.name in SHELL_TOOLS:
        code = exit_code(event.error)
    for name, figure in ((names.EXIT_CODE, code), (names.OUTPUT_SIZE, number(fields, "output_size"))):
        if figure is not None:
            attributes[name] = int(figure)
    if event.duration_ns is not None:
        attributes[names.EXECUTION_MS] = event.duration_ns / MILLISECOND


def _read_agent(event: Event, fields: dict[str, Any], session_id: str) -> None:
    event.name = text(fields, "agent_type", "subagent_type") or "unknown"
    event.agent_type = _spelling(event.name)
    event.summary = text(fields, "description", "prompt")
    event.content = text(fields, "prompt" if event.step is Step.AGENT_START else "last_assistant_message") or None
    agent_id = identifier(fields, "agent_id")
    # The Python hook makes up a start for each Task call, with an id that all agents of a type share.
    if agent_id and agent_id not in (f"{event.name}_{session_id}", f"{event.name}_{session_id[:8]}"):
        event.agent = _digest(agent_id)
        event.attributes[names.AGENT_ID] = agent_id


def _read_text(event: Event, fields: dict[str, Any], length_name: str, what: str) -> None:
    event.summary = text(fields, f"{what}_text", what, f"{what}_preview")
    event.content = event.summary or None
    event.attributes[length_name] = int(number(fields, f"{what}_length") or len(event.summary))


def _spelling(agent_type: str) -> str:
    spelled = "".join(filter(str.isalnum, agent_type[:200].lower())).removesuffix("agent")
    return "" if spelled == "unknown" else _digest(spelled)


def _canonical(details: dict[str, Any]) -> str:
    try:
        return json.dumps(details, sort_keys=True)
    except RecursionError:
        return ""


def _digest(*parts: str) -> str:
    return ids.trace_id("claude-mpm", *parts).hex() if any(parts) else ""
