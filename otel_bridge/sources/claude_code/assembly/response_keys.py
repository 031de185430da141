"""This module finds the response that a row belongs to, even if its id can repeat. repeated_ids.py explains keys."""

from collections.abc import Callable

from otel_bridge.assembly.anthropic_usage import ApiUsage
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.sources.claude_code.assembly.responses import PendingResponse
from otel_bridge.sources.claude_code.assembly.rows import RowMessage, TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope


def response_key(
    scope: SessionScope,
    row: TranscriptRow,
    message: RowMessage,
    time_ns: int,
    open_response: PendingResponse | None,
    has_new_input: Callable[[], bool],
) -> str | None:
    """Return the key of the row's response. It is empty if the row makes no model call, and None for a copy."""
    if not (message.id or message.model or message.usage):
        return ""  # The row was made from a hook event, or a program put it into the conversation.
    repeated_ids = scope.repeated_ids
    message_id = message.id or ""
    if not repeated_ids.can_repeat(message_id, time_ns):
        last = repeated_ids.last_response
        if last is None or last.id != message_id or time_ns <= last.end_ns or not has_new_input():
            return message_id
        had_ended = last is not open_response and last.stop_reason is not None
        if _has_same_request(last, row) or not (had_ended or _is_contradicted(last, row, message)):
            return message_id
        repeated_ids.note_reuse(message_id, last.end_ns)

    if not repeated_ids.is_new_row(row, time_ns):
        scope.report_repeat(repeated_ids.row_id(row, time_ns), f"response {message_id or 'without an id'}")
        return None
    if open_response is None or open_response.id != message_id:
        return repeated_ids.row_key(row, time_ns)
    if _begins_another(open_response, row, message, follows_input=has_new_input()):
        return repeated_ids.row_key(row, time_ns)
    return open_response.key


def _begins_another(response: PendingResponse, row: TranscriptRow, message: RowMessage, *, follows_input: bool) -> bool:
    """Say whether a row is of another response than the open one, whose id it has.

    `follows_input` is true if the model has been given something to answer since. That alone proves nothing, because
    a call can run and end while the rest of its response is still streaming.
    """
    if _is_contradicted(response, row, message):
        return True
    if not follows_input or _has_same_request(response, row):
        return False
    is_still_streaming = response.stop_reason is None and _input_tokens(message.usage) > 0
    return not is_still_streaming


def _has_same_request(response: PendingResponse, row: TranscriptRow) -> bool:
    request_id = row.request_ref or row.request_id
    return request_id == response.request_id and not can_repeat(request_id or "")


def _is_contradicted(response: PendingResponse, row: TranscriptRow, message: RowMessage) -> bool:
    """Say whether the row states another value for something that all rows of a response share."""
    if _has_same_request(response, row):
        return False
    pairs = (
        (response.request_id, row.request_ref or row.request_id),
        (response.stop_reason, message.stop_reason),
        (_input_tokens(response.usage), _input_tokens(message.usage)),
    )
    return any(known and stated and known != stated for known, stated in pairs)


def _input_tokens(usage: ApiUsage | None) -> int:
    if usage is None:
        return 0
    return (usage.input_tokens or 0) + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
