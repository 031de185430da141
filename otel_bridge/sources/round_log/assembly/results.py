"""Reads the results of tool calls from a `tool_result` line."""

from typing import Any, NamedTuple

from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, EndStatus
from otel_bridge.assembly.fields import identifier, mapping, objects, sequence, text
from otel_bridge.sources.claude_common.outcomes import error_text, status_from_error
from otel_bridge.sources.round_log.assembly.lines import LineInfo, Payload


class LoggedResult(NamedTuple):
    """Says when and how a tool call ended."""

    line: LineInfo
    status: EndStatus
    content: Any = None
    parent_call_id: str = ""  # In a subagent, this is the id of the Task call that started it.


def missing_result(call_start: LineInfo, end_ns: int) -> LoggedResult:
    """Return what stands in for a result that never came."""
    return LoggedResult(call_start._replace(time_ns=end_ns), UNFINISHED)


def results_in(payload: Payload, line: LineInfo) -> dict[str, LoggedResult]:
    """Return the line's results by call id. Only the stored message says whether a call failed."""
    blocks = {identifier(block, "tool_use_id"): block for block in _content_blocks(payload)}
    listed_ids = [str(call_id) for call_id in sequence(payload, "tool_use_ids") if type(call_id) in (str, int)]
    parent_call_id = text(payload, "parent_tool_use_id")
    results = {}
    for call_id in (*listed_ids, *blocks, identifier(payload, "tool_use_id")):
        if call_id:
            block = blocks.get(call_id, payload)
            results[call_id] = LoggedResult(line, _status_of(block), block.get("content"), parent_call_id)
    return results


def _content_blocks(payload: Payload) -> list[dict[str, Any]]:
    """Return the blocks of the message, which may be there as the API has it or inside its transcript row."""
    message = mapping(payload, "message")
    inner_payload = mapping(payload, "payload")
    blocks = []
    for holder in (payload, message, inner_payload, mapping(message, "message"), mapping(inner_payload, "message")):
        blocks += objects(holder, "content")
    return blocks


def _status_of(block: dict[str, Any]) -> EndStatus:
    if block.get("is_error") is True:
        return status_from_error(error_text(block.get("content")))
    return SUCCESS
