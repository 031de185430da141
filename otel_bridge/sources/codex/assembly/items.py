"""An item tells of a tool call from Codex's side: when it ran and how it ended. This module reads items."""

from typing import Any

import msgspec

from otel_bridge.assembly.builder import ToolExecution
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.assembly.lenient_json import load, to_json
from otel_bridge.model.span import Timing
from otel_bridge.sources.codex.assembly.outputs import status_of_item
from otel_bridge.sources.codex.assembly.records import Item, Payload, text_of
from otel_bridge.sources.codex.assembly.tools import PATCH, SHELL, command_line, describe_call, mcp_tool_name

COMMAND = "CommandExecution"
SUBAGENT_ACTIVITY = "SubAgentActivity"
_WEB_SEARCH = "WebSearch"
_FILE_CHANGE = "FileChange"
_MCP_CALL = "McpToolCall"
_AGENT_CALL = "CollabAgentToolCall"
_INNER_CALL_PREFIX = "exec-"

# The items of the other types name their tool.
_TOOL_NAMES = {COMMAND: SHELL, _FILE_CHANGE: PATCH, _WEB_SEARCH: "web_search", "ImageView": "view_image"}
TOOL_ITEMS = frozenset({*_TOOL_NAMES, _MCP_CALL, _AGENT_CALL, "DynamicToolCall", SUBAGENT_ACTIVITY})
LEGACY_EVENTS = {"exec_command_end": COMMAND, "patch_apply_end": _FILE_CHANGE, "mcp_tool_call_end": _MCP_CALL}


class TimedItem(msgspec.Struct, gc=False):
    """This is an item with its times. They include a wait for approval, which the item's `duration` does not."""

    item: Item
    start_ns: int  # This is 0 where it was not recorded.
    end_ns: int


def item_of_event(event: Payload) -> Item:
    """Return the item for which an event of the legacy format stands."""
    item = Item(
        LEGACY_EVENTS[event.type],
        event.call_id or "",
        event.status or ("failed" if event.success is False else None),
        command=event.command,
        source=event.source,
        exit_code=event.exit_code,
        duration=event.duration,
        aggregated_output=event.aggregated_output,
        changes=event.changes,
    )
    result = load(event.result)
    if isinstance(result, dict) and isinstance(event.invocation, dict):
        item.server = text(event.invocation, "server")
        item.tool = text(event.invocation, "tool")
        item.arguments = msgspec.Raw(to_json(event.invocation.get("arguments")))
        item.result = msgspec.Raw(to_json(result.get("Ok") or result.get("Err")))
        if "Err" in result or mapping(result, "Ok").get("isError"):
            item.status = "failed"
    return item


def is_call_of_its_own(item: Item) -> bool:
    """Say whether an item that belongs to no call of the model stands for one. A hosted search has another record."""
    if item.type == _WEB_SEARCH:
        return item.id.startswith(_INNER_CALL_PREFIX)
    return item.type != SUBAGENT_ACTIVITY


def subagents_of(item: Item) -> list[str]:
    """Return the threads that the item's call has started or spoken to."""
    return [item.agent_thread_id] if item.agent_thread_id else item.receiver_thread_ids or []


def call_of_item(timed: TimedItem, span_id: bytes, *, with_summary: bool) -> ToolExecution:
    """Describe a call of which there is only the item, such as one that a script has made."""
    item = timed.item
    call = ToolExecution(span_id, timed.start_ns, timed.end_ns, Timing.MEASURED, name=_name_of(item), call_id=item.id)
    if not timed.start_ns:
        call.start_ns = timed.end_ns - (int(item.duration.ms * 1e6) if item.duration else 0)
        call.timing = Timing.INFERRED if item.duration else Timing.UNKNOWN
    call.arguments = _arguments_of(item)
    call.result = item.aggregated_output if item.type == COMMAND else item.result
    call.status = status_of_item(item, _error_of(item) if item.status != "completed" else "")
    describe_call(call, item.exit_code, with_summary=with_summary)
    return call


def _name_of(item: Item) -> str:
    if item.type == _MCP_CALL:
        return mcp_tool_name(item.server or "", item.tool or "")
    if item.type == _AGENT_CALL and item.tool == "wait":
        return "wait_agent"
    return _TOOL_NAMES.get(item.type) or item.tool or "unknown"


def _arguments_of(item: Item) -> Any:
    if item.type == COMMAND:
        return {"cmd": command_line(load(item.command))}
    if item.type == _FILE_CHANGE:
        return load(item.changes)
    if item.query or item.path:
        return {"query": item.query} if item.query else {"path": item.path}
    return load(item.arguments)


def _error_of(item: Item) -> str:
    for value in (load(item.error), load(item.result), load(item.aggregated_output)):
        words = (text(value, "message") or text_of(value.get("content"))) if isinstance(value, dict) else text_of(value)
        if words:
            return words
    return ""
