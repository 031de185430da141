"""This module finds the call that a `tool_use` block, a result or a hook event is about, even if its id can repeat.

repeated_ids.py says how keys are derived, and hook_call_ids.py what a hook id is.
"""

from collections.abc import Iterable

from otel_bridge.assembly.builder import AgentRun
from otel_bridge.sources.claude_code.assembly.calls import PendingCall
from otel_bridge.sources.claude_code.assembly.hook_call_ids import without_number
from otel_bridge.sources.claude_code.assembly.hook_events import BatchCall
from otel_bridge.sources.claude_code.assembly.repeated_ids import call_span_id
from otel_bridge.sources.claude_code.assembly.responses import PendingResponse
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_common.messages import ContentBlock

# In a hook log, the first use of such an id keeps its released span id, even if somebody has shortened the id.
_ANTHROPIC_PREFIX = "toolu_0"


def new_call(
    scope: SessionScope,
    block: ContentBlock,
    row: TranscriptRow,
    run: AgentRun,
    time_ns: int,
    response: PendingResponse | None = None,
) -> PendingCall | None:
    """Claim the call that a block begins. Return None if it was read before."""
    call_id = block.id
    key = call_id
    hook_id = call_id
    span_id = call_span_id(key)
    repeated_ids = scope.repeated_ids
    if scope.is_playing_hooks:
        if hook_id in scope.hook_call_ids.call_keys:
            return None
        call_id = without_number(hook_id)
        if call_id == hook_id:
            if not scope.builder.claim(span_id):
                return None
        elif call_id.startswith(_ANTHROPIC_PREFIX) and scope.builder.claim(call_span_id(call_id)):
            key = call_id
        else:
            key = repeated_ids.claim_call(call_id, row, run, time_ns)
        scope.hook_call_ids.call_keys[hook_id] = key
    elif repeated_ids.can_repeat(call_id, time_ns) or not scope.builder.claim(span_id):
        if _is_reused(scope, call_id, span_id, response):
            repeated_ids.note_reuse(call_id, time_ns - 1)
        if not (repeated_ids.can_repeat(call_id, time_ns) and repeated_ids.is_new_row(row, time_ns)):
            return None
        key = repeated_ids.claim_call(call_id, row, run, time_ns)
        hook_id = ""

    if key is not block.id:
        span_id = call_span_id(key)
    call = PendingCall(call_id, block.name or "unknown", span_id, run, block.input, time_ns, scope.location)
    call.key = key
    call.hook_id = hook_id
    call.agent_id = row.agent_id
    if response is not None:
        call.response_span_id = response.span_id
        response.call_ids.append(call_id)
    return call


def has_new_call(scope: SessionScope, row: TranscriptRow, blocks: list[ContentBlock], time_ns: int) -> bool:
    """Say whether a row of a response that has gone out still brings a call that must not be lost."""
    call_ids = [block.id for block in blocks if block.type == "tool_use"]
    if any(scope.repeated_ids.can_repeat(call_id, time_ns) for call_id in call_ids):
        return scope.repeated_ids.is_new_row(row, time_ns)
    return any(call_span_id(call_id) not in scope.builder.owners for call_id in call_ids)


def is_new_call_id(scope: SessionScope, call_id: str) -> bool:
    """Say whether a result with this id can be of a call that has not been read."""
    is_known = call_id in scope.hook_call_ids.call_keys or call_span_id(call_id) in scope.builder.owners
    return bool(call_id) and not is_known


def is_copied_result(scope: SessionScope, row: TranscriptRow, call_id: str, time_ns: int) -> bool:
    """Say whether a result was read before, where its id would let it end a later call."""
    if scope.is_playing_hooks or not scope.repeated_ids.can_repeat(call_id, time_ns):
        return False
    return not scope.repeated_ids.is_new_row(row, time_ns)


def call_named(calls: Iterable[PendingCall], call_id: str) -> PendingCall | None:
    """Return the open call that a row names by something other than its key.

    Calls of one response get their results in their order. A call of an earlier response will never get one.
    """
    named = [call for call in calls if call_id in (call.id, call.hook_id)]
    candidates = [call for call in named if call.response_span_id == named[-1].response_span_id]
    if len(candidates) > 1:
        for call in candidates:
            call.result_is_guess = True
    return candidates[0] if candidates else None


def find_hook_id(scope: SessionScope, call: PendingCall, end_ns: int | None) -> None:
    """Give a call its hook id, unless it has one. `end_ns` is None while the call is open."""
    if not call.hook_id:
        described = BatchCall(call.id, call.name, call.input)
        call.hook_id = scope.hook_call_ids.take(call.key, described, call.agent_id, call.written_ns, end_ns)


def _is_reused(scope: SessionScope, call_id: str, span_id: bytes, response: PendingResponse | None) -> bool:
    """Say whether a new response has a call with the id of one that this session's transcript has had."""
    if response is None or call_id in response.call_ids or call_id in scope.hook_call_ids.call_keys:
        return False
    return scope.builder.has_claimed(span_id)
