"""This module turns the messages of a stream into the rows that the session's transcript would have held."""

from collections.abc import Iterator
from datetime import tzinfo

from msgspec import Raw

from otel_bridge.assembly.fields import count, text
from otel_bridge.assembly.lenient_json import load, to_json
from otel_bridge.sources.claude_code.assembly.prompts import INTERRUPT_MARKER, NOTIFICATION
from otel_bridge.sources.claude_code.assembly.rows import (
    RUN_FAILED,
    UNLOGGED_PROMPT,
    AgentProgress,
    CompactMetadata,
    RowMessage,
    TranscriptRow,
    load_object,
    load_text,
)
from otel_bridge.sources.claude_code.assembly.stream_costs import StreamTotals
from otel_bridge.sources.claude_code.assembly.stream_messages import StreamMessage
from otel_bridge.sources.claude_code.assembly.stream_turns import StreamTurn, split_turns
from otel_bridge.sources.claude_common.messages import NOTHING, ContentBlock

# These say nothing about spans, or nothing that is not read from them elsewhere.
_SILENT_TYPES = frozenset(
    {
        "auth_status",
        "control_cancel_request",
        "control_request",
        "control_response",
        "keep_alive",
        "prompt_suggestion",
        "rate_limit_event",
        "result",
        "stream_event",
        "tool_progress",
        "tool_use_summary",
    }
)
_TYPED_BY_A_PERSON = Raw(b'{"kind": "human"}')


class StreamRows:
    """This makes the rows of one session's stream. It needs all the messages, since later ones explain earlier ones."""

    def __init__(self, messages: list[tuple[StreamMessage, int]], zone: tzinfo | None, modified_ns: int) -> None:
        self._turns = split_turns(messages, zone, modified_ns)
        self._totals = StreamTotals([message for message, _ in messages], self._turns[0].start_ns)
        self._agent_ids = _agent_ids_by_call(messages)
        self._tied_calls: set[str] = set()
        self._answered_calls: set[str] = set()
        self._notifications = ""  # These have come since the last turn began.
        self._last_stamp: str | int | float | None = None
        _add_final_usage(messages)
        _add_missing_uuids(messages)

    def rows(self) -> Iterator[tuple[TranscriptRow, int]]:
        """Yield each row with the line of the message that it stands for."""
        for turn in self._turns:
            if turn.has_work or turn.result is not None:
                yield from self._turn_rows(turn)

    def _turn_rows(self, turn: StreamTurn) -> Iterator[tuple[TranscriptRow, int]]:
        main = [message for message, _ in turn.messages if message.is_main]
        prompt = main[0] if main and _is_prompt(main[0]) else None
        last = main[-1] if main else turn.result or turn.messages[-1][0]
        first = main[0] if main else last
        yield self._prompt_row(turn, prompt, first), turn.messages[0][1]
        for message, line in turn.messages:
            if message is not prompt:
                for row in self._message_rows(message):
                    yield row, line
            if message is last and turn.result is not None:
                yield _end_row(turn, turn.result), line
            if message.type == "result" and (totals := self._totals.row_for(message)):
                yield totals, line

    def _prompt_row(self, turn: StreamTurn, prompt: StreamMessage | None, first: StreamMessage) -> TranscriptRow:
        """Make the row that opens a turn. Only `--replay-user-messages` puts the prompt itself into the stream."""
        row = TranscriptRow("user", timestamp=turn.start_ns, uuid=f"turn of {first.uuid}")
        if turn.init is not None:
            row.cwd = turn.init.cwd
            row.version = turn.init.claude_code_version
        if prompt is not None:
            row.message = _api_message(prompt)
        else:
            origin = turn.result.origin if turn.result else NOTHING
            row.subtype = UNLOGGED_PROMPT
            row.origin = origin if load_object(origin) else _TYPED_BY_A_PERSON
            was_woken = load_object(origin).get("kind") == "task-notification"
            row.message = RowMessage(content=self._notifications if was_woken else "")
        self._notifications = ""
        self._last_stamp = turn.start_ns
        return row

    def _message_rows(self, message: StreamMessage) -> Iterator[TranscriptRow]:
        self._last_stamp = message.timestamp or message.written_at or self._last_stamp
        if message.type in ("user", "assistant"):
            yield from self._tie(message.parent_tool_use_id)
            yield self._conversation_row(message)
        elif message.type == "system":
            for row in self._system_rows(message):
                row.timestamp = self._last_stamp
                yield row
        elif message.type not in _SILENT_TYPES:
            yield TranscriptRow(message.type)  # It is counted as unknown.

    def _conversation_row(self, message: StreamMessage) -> TranscriptRow:
        row = TranscriptRow(message.type, uuid=message.uuid, timestamp=message.timestamp, message=_api_message(message))
        row.agent_id = self._agent_of(message.parent_tool_use_id)
        row.tool_use_result = message.tool_use_result
        # Within a turn, the main agent's text is Claude Code's own: a skill, a reminder or a hook's feedback.
        row.is_meta = message.is_main and _is_prompt(message, also_synthetic=True)
        if isinstance(error := load(message.error), str):
            row.is_api_error_message = True
            row.api_error_type = error
        self._answered_calls.update(block.tool_use_id for block in _results(message))
        return row

    def _system_rows(self, message: StreamMessage) -> Iterator[TranscriptRow]:
        call_id = message.tool_use_id or ""
        if message.subtype == "task_started" and message.prompt and call_id in self._agent_ids:
            yield from self._tie(call_id)
            prompt = RowMessage(content=message.prompt)
            yield TranscriptRow("user", uuid=message.uuid, agent_id=self._agent_of(call_id), message=prompt)
        elif message.subtype == "task_notification" and call_id in self._answered_calls:
            # Work whose call is still open is not in the background, and ends with the call's result.
            ids = f"<task-id>{message.task_id}</task-id><tool-use-id>{call_id}</tool-use-id>"
            notification = f"{NOTIFICATION}{ids}<status>{message.status}</status>"
            self._notifications += notification
            yield TranscriptRow("queue-operation", content=Raw(to_json(notification)))
        elif message.subtype == "api_retry":
            yield TranscriptRow("system", "api_error", error=Raw(to_json({"status": message.error_status})))
        elif message.subtype == "compact_boundary":
            stated = message.compact_metadata or {}
            metadata = CompactMetadata(text(stated, "trigger") or None, count(stated, "pre_tokens") or None)
            yield TranscriptRow("system", "compact_boundary", uuid=message.uuid, compact_metadata=metadata)
        elif message.prevent_continuation:
            yield TranscriptRow("user", is_meta=True, message=RowMessage(content=load_text(message.content)))

    def _tie(self, call_id: str | None) -> Iterator[TranscriptRow]:
        """Yield the row that ties a subagent to its call, before the first of its messages."""
        if call_id and call_id not in self._tied_calls:
            self._tied_calls.add(call_id)
            progress = AgentProgress("agent_progress", self._agent_of(call_id))
            yield TranscriptRow("progress", timestamp=self._last_stamp, data=progress, parent_tool_use_id=call_id)

    def _agent_of(self, call_id: str | None) -> str | None:
        """Return the id of a call's subagent. Older versions name none, and the call's id stands in for it."""
        return self._agent_ids.get(call_id, call_id) if call_id else None


def _end_row(turn: StreamTurn, result: StreamMessage) -> TranscriptRow:
    if not result.is_error and result.subtype in (None, "success"):
        return TranscriptRow("system", "turn_duration", timestamp=turn.end_ns)
    # Subtypes are such as `error_max_turns`. An error of the API has the subtype `success`.
    subtype = result.subtype or ""
    error_type = subtype.removeprefix("error_") if subtype.startswith("error_") else "api_error"
    return TranscriptRow("system", RUN_FAILED, timestamp=turn.end_ns, api_error_type=error_type)


def _add_missing_uuids(messages: list[tuple[StreamMessage, int]]) -> None:
    """Number the messages of older versions. A resumed session starts a new file, so the first response is mixed in."""
    session_id = messages[0][0].session_id if messages else None
    response_id = next(filter(None, (_api_message(message).id for message, _ in messages)), None)
    for number, (message, _) in enumerate(messages):
        message.uuid = message.uuid or f"{session_id} {response_id} {number}"


def _agent_ids_by_call(messages: list[tuple[StreamMessage, int]]) -> dict[str, str]:
    """Return the id of each subagent that the stream names, by the id of the call that started it."""
    agent_ids = {}
    for message, _ in messages:
        if message.parent_tool_use_id and message.agent_id:
            agent_ids[message.parent_tool_use_id] = message.agent_id
        elif message.subtype == "task_started" and message.tool_use_id and message.task_id and message.prompt:
            agent_ids.setdefault(message.tool_use_id, message.task_id)
        if agent_id := text(load_object(message.tool_use_result), "agentId"):
            for block in _results(message):
                agent_ids.setdefault(block.tool_use_id, agent_id)
    return agent_ids


def _add_final_usage(messages: list[tuple[StreamMessage, int]]) -> None:
    """Replace each response's placeholder for its output tokens, where the API's own events have the final count."""
    streaming_ids: dict[str | None, str | None] = {}
    ends = {}
    for message, _ in messages:
        event = message.event
        if event is not None and event.message is not None:
            streaming_ids[message.parent_tool_use_id] = event.message.id
        elif event is not None and event.type == "message_delta":
            ends[streaming_ids.get(message.parent_tool_use_id)] = event

    for message, _ in messages:
        response = _api_message(message)
        end = ends.get(response.id) if response.id else None
        if end is not None and end.usage is not None and end.delta is not None and response.usage is not None:
            response.usage.output_tokens = end.usage.output_tokens
            response.stop_reason = end.delta.stop_reason


def _is_prompt(message: StreamMessage, *, also_synthetic: bool = False) -> bool:
    """Say whether a message is text for the model, rather than a result or the mark of an interrupt."""
    if message.type != "user" or (message.is_synthetic and not also_synthetic):
        return False
    content = _api_message(message).content
    blocks = [ContentBlock("text", content)] if isinstance(content, str) else content or []
    return not any(block.type == "tool_result" or (block.text or "").startswith(INTERRUPT_MARKER) for block in blocks)


def _api_message(message: StreamMessage) -> RowMessage:
    return message.message if isinstance(message.message, RowMessage) else RowMessage()


def _results(message: StreamMessage) -> list[ContentBlock]:
    """Return the results of tool calls in a message."""
    content = _api_message(message).content
    return [block for block in content if block.tool_use_id] if isinstance(content, list) else []
