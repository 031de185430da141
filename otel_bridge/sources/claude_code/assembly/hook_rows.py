"""This module turns hook events into the rows that a transcript would have held, for work that none confirms."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Raw

from otel_bridge.assembly.lenient_json import to_json
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import BatchCall, HookEvent, HookPayload
from otel_bridge.sources.claude_code.assembly.prompts import INTERRUPT_MARKER
from otel_bridge.sources.claude_code.assembly.rows import (
    STOPPED,
    SYNTHETIC_MODEL,
    UNLOGGED_PROMPT,
    Attachment,
    CallSeenLate,
    CompactMetadata,
    PermissionDecision,
    RowMessage,
    TranscriptRow,
    load_text,
)
from otel_bridge.sources.claude_common.messages import NOTHING, ContentBlock
from otel_bridge.sources.claude_common.outcomes import ERROR_TAG

_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch")
_SIGNS_OF_A_ROUND = (*_TOOL_EVENTS, "Stop", "StopFailure")


class HookRows:
    """This makes rows from the hook events of one session, and makes up the prompts and calls that were not logged."""

    def __init__(self) -> None:
        self._prompt_id: str | None = None
        self._in_round = False
        self._started_calls: set[str] = set()
        self._ended_calls: set[str] = set()
        self._known_agents: set[str] = set()
        self._last_by_name: dict[str, HookEvent] = {}
        self._last_payload: HookPayload | None = None
        self._untimed_rows: Counter[str] = Counter()
        self._compacting_since_ns = 0

    def continue_from(self, prompt_id: str, agent_ids: Iterable[str], *, in_round: bool) -> None:
        """Go on from where the transcript ends, with its last round and its running subagents."""
        self._prompt_id = prompt_id or None
        self._in_round = in_round
        self._known_agents.update(agent_ids)

    def rows(self, event: HookEvent) -> Iterator[TranscriptRow]:
        """Yield the rows that stand for an event."""
        payload = event.payload
        if self._is_repeat(event) or self._is_from_helper(payload):
            return
        for row in (*self._opening_rows(payload), *self._work_rows(event)):
            row.timestamp = event.time_ns or None
            row.cwd = payload.cwd
            row.prompt_id = payload.prompt_id
            if row.type != "cost-state":
                row.agent_id = payload.agent_id
            if not event.time_ns and not row.uuid and event.is_in_order:
                row.uuid = self._numbered_id(row, payload)
            yield row

    def _numbered_id(self, row: TranscriptRow, payload: HookPayload) -> str | None:
        """Tell a row without a time or an id from the others of its kind. The first keeps the id that it has alone."""
        kind = f"{payload.session_id} {payload.agent_id or 'main'} {row.subtype if row.type == 'system' else row.type}"
        self._untimed_rows[kind] += 1
        count = self._untimed_rows[kind]
        return f"{kind} {count}" if count > 1 else None

    def _is_repeat(self, event: HookEvent) -> bool:
        """Say whether the event was just logged by another hook. Each hook that is installed for an event logs it."""
        name = event.payload.hook_event_name
        last = self._last_by_name.get(name)
        self._last_by_name[name] = event
        last_payload = self._last_payload
        self._last_payload = event.payload
        if last is None or not last.time_ns:
            return event.payload == last_payload
        return last.payload == event.payload and abs(event.time_ns - last.time_ns) < SECOND

    def _is_from_helper(self, payload: HookPayload) -> bool:
        """Say whether this is the stop of an internal subagent, such as the one that compacts."""
        if payload.hook_event_name != "SubagentStop" or not payload.agent_id:
            return False
        return not payload.agent_type and payload.agent_id not in self._known_agents

    def _opening_rows(self, payload: HookPayload) -> Iterator[TranscriptRow]:
        """Yield the prompt of a round or a subagent that begins with this event."""
        name = payload.hook_event_name
        if payload.agent_id:
            if name == "SubagentStart":
                yield TranscriptRow("user", message=RowMessage(content=""))
            elif payload.agent_id not in self._known_agents:
                yield TranscriptRow("user", UNLOGGED_PROMPT, message=RowMessage(content=""))
            self._known_agents.add(payload.agent_id)
        elif name == "UserPromptSubmit":
            yield self._prompt_row(payload)
        elif name in _SIGNS_OF_A_ROUND and self._lacks_prompt(payload):
            self._prompt_id = payload.prompt_id
            self._in_round = True
            yield TranscriptRow("user", UNLOGGED_PROMPT, uuid=payload.prompt_id, message=RowMessage(content=""))

    def _work_rows(self, event: HookEvent) -> Iterator[TranscriptRow]:
        payload = event.payload
        name = payload.hook_event_name
        reply = payload.last_assistant_message or ""
        if name in _TOOL_EVENTS:
            yield from self._tool_rows(payload)
        elif name in ("Stop", "SubagentStop"):
            if name == "Stop":
                self._in_round = False
            yield TranscriptRow("assistant", message=RowMessage(content=reply, stop_reason="end_turn"))
            yield TranscriptRow("system", STOPPED)
        elif name == "StopFailure":
            if not payload.agent_id:
                self._in_round = False
            message = RowMessage(model=SYNTHETIC_MODEL, content=reply)
            yield TranscriptRow("assistant", message=message, is_api_error_message=True)
        elif name == "Interrupt" and payload.prompt_id == self._prompt_id:
            self._in_round = False
            yield TranscriptRow("user", message=RowMessage(content=f"{INTERRUPT_MARKER}]"))
        elif name == "PreCompact":
            self._compacting_since_ns = event.time_ns
        elif name == "PostCompact":
            yield self._compaction_row(event)
        elif name == "SessionEnd":
            self._in_round = False
            yield TranscriptRow("cost-state")

    def _lacks_prompt(self, payload: HookPayload) -> bool:
        """Say whether the event belongs to a round whose prompt was not logged."""
        if payload.prompt_id:
            return payload.prompt_id != self._prompt_id
        # More work after a Stop means that the Stop was blocked, unless this log has no prompts at all.
        return not self._in_round and "UserPromptSubmit" not in self._last_by_name

    def _prompt_row(self, payload: HookPayload) -> TranscriptRow:
        text = payload.prompt or ""
        if payload.prompt_id and payload.prompt_id == self._prompt_id:
            attachment = Attachment("queued_command", Raw(to_json(text)))
            return TranscriptRow("attachment", attachment=attachment, prompt_length=payload.prompt_length)
        self._prompt_id = payload.prompt_id
        self._in_round = True
        message = RowMessage(content=text)
        return TranscriptRow("user", uuid=payload.prompt_id, message=message, prompt_length=payload.prompt_length)

    def _compaction_row(self, event: HookEvent) -> TranscriptRow:
        metadata = CompactMetadata(event.payload.trigger)
        if self._compacting_since_ns:
            metadata.duration_ms = (event.time_ns - self._compacting_since_ns) / MILLISECOND
        self._compacting_since_ns = 0
        return TranscriptRow("system", "compact_boundary", compact_metadata=metadata)

    def _tool_rows(self, payload: HookPayload) -> Iterator[TranscriptRow]:
        """Yield each call that is new, and each result."""
        is_start = payload.hook_event_name == "PreToolUse"
        single_call = BatchCall(payload.tool_use_id or "", payload.tool_name, payload.tool_input, payload.tool_response)
        for call in payload.tool_calls or [single_call]:
            call_id = call.tool_use_id
            if not call_id or call_id in self._ended_calls:
                continue
            had_started = call_id in self._started_calls
            if not had_started:
                block_type = ContentBlock if is_start else CallSeenLate
                block = block_type("tool_use", id=call_id, name=call.tool_name, input=call.tool_input)
                yield TranscriptRow("assistant", message=RowMessage(content=[block], stop_reason="tool_use"))
            if is_start:
                self._started_calls.add(call_id)
            else:
                self._started_calls.discard(call_id)
                self._ended_calls.add(call_id)
                yield _result_row(payload, call, had_started=had_started)


def _result_row(payload: HookPayload, call: BatchCall, *, had_started: bool) -> TranscriptRow:
    result = ContentBlock("tool_result", tool_use_id=call.tool_use_id, content=call.tool_response)
    row = TranscriptRow("user", message=RowMessage(content=[result]), tool_use_result=call.tool_response)
    if payload.hook_event_name == "PostToolUseFailure":
        result.is_error = True
        result.content = payload.error
        row.tool_denial_kind = "interrupted" if payload.is_interrupt else None
    elif payload.hook_event_name == "PostToolBatch":
        # A batch has no error flag. A call that began, and has had no end of its own, was not allowed to run.
        text = load_text(call.tool_response)
        result.is_error = had_started or ERROR_TAG in text
        row.tool_use_result = NOTHING
        if had_started and not text.startswith(ERROR_TAG):
            row.tool_denial_kind = "user-rejected" if text.startswith("The user") else "permission-rule"
            row.permission_decision = PermissionDecision("hook" if text.startswith("PreToolUse:") else None)
    return row
