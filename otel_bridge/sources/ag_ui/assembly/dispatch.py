"""Says which tracker handles each type of event, and when something that came in chunk events has ended."""

from collections.abc import Callable
from functools import partial

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier
from otel_bridge.model.span import Outcome
from otel_bridge.sources.ag_ui.assembly import agno
from otel_bridge.sources.ag_ui.assembly.calls import ToolCallDraft
from otel_bridge.sources.ag_ui.assembly.events import RUN_ERROR, RUN_FINISHED, subagent_id_of
from otel_bridge.sources.ag_ui.assembly.history import HistoryTracker
from otel_bridge.sources.ag_ui.assembly.messages import MessageDraft
from otel_bridge.sources.ag_ui.assembly.trackers import RunTrackers
from otel_bridge.sources.ag_ui.assembly.tree import SpanDraft

EventHandler = Callable[[Record], object]
# A handler of this kind returns the message or the call that its event belongs to.
_DraftHandler = Callable[[Record], SpanDraft]

# Chunk events have no start and no end. An agent's chunks end at its next event, unless that has one of these types.
TYPES_BETWEEN_CHUNKS = frozenset(
    {
        "",  # This stands for every unknown type.
        "ACTIVITY_DELTA",
        "ACTIVITY_SNAPSHOT",
        "RAW",
        "REASONING_ENCRYPTED_VALUE",
        "REASONING_MESSAGE_CHUNK",
        RUN_ERROR,
        "SUBAGENT_STARTED",
        "TEXT_MESSAGE_CHUNK",
        "TOOL_CALL_CHUNK",
    }
)
# These end the chunks of every agent, and not only those of the agent that sent them.
_TYPES_THAT_END_ALL_CHUNKS = (RUN_FINISHED, "MESSAGES_SNAPSHOT")


class EventDispatcher:
    """Provides the handlers of the events within a run, and handles those that concern more than one tracker."""

    def __init__(self, trackers: RunTrackers, history: HistoryTracker) -> None:
        self._trackers = trackers
        self._history = history

    def handlers(self) -> dict[str, EventHandler]:
        """Return the handler for each type of event, apart from RUN_* and ARTIFACT_*."""
        trackers = self._trackers
        text = trackers.text
        reasoning = trackers.reasoning
        calls = trackers.calls
        steps = trackers.steps
        interrupts = trackers.interrupts
        return {
            "STEP_STARTED": steps.on_step_started,
            "STEP_FINISHED": steps.on_step_finished,
            "SUBAGENT_STARTED": self._on_subagent_started,
            "SUBAGENT_FINISHED": steps.on_subagent_finished,
            "SUBAGENT_ERROR": steps.on_subagent_error,
            "TEXT_MESSAGE_START": partial(self._on_start, text.on_start),
            "TEXT_MESSAGE_CONTENT": text.on_content,
            "TEXT_MESSAGE_END": text.on_end,
            "TEXT_MESSAGE_CHUNK": partial(self._on_chunk, text.on_chunk),
            "REASONING_START": reasoning.on_block_start,
            "REASONING_MESSAGE_START": partial(self._on_start, reasoning.on_start),
            "REASONING_MESSAGE_CONTENT": reasoning.on_content,
            "REASONING_MESSAGE_END": reasoning.on_end,
            "REASONING_MESSAGE_CHUNK": partial(self._on_chunk, reasoning.on_chunk),
            "REASONING_END": reasoning.on_block_end,
            "REASONING_ENCRYPTED_VALUE": calls.on_encrypted_value,
            # THINKING_* is the older name of REASONING_*. Its messages are no part of the thread's history.
            "THINKING_START": reasoning.on_block_start,
            "THINKING_TEXT_MESSAGE_START": reasoning.on_start,
            "THINKING_TEXT_MESSAGE_CONTENT": reasoning.on_content,
            "THINKING_TEXT_MESSAGE_END": reasoning.on_end,
            "THINKING_END": reasoning.on_block_end,
            "TOOL_CALL_START": partial(self._on_start, calls.on_start),
            "TOOL_CALL_ARGS": calls.on_arguments,
            "TOOL_CALL_END": calls.on_end,
            "TOOL_CALL_CHUNK": partial(self._on_chunk, calls.on_chunk),
            "TOOL_CALL_RESULT": self._on_result,
            "MESSAGES_SNAPSHOT": self._history.on_snapshot,
            "STATE_SNAPSHOT": self._on_state_snapshot,
            "STATE_DELTA": self._on_state_delta,
            "ACTIVITY_SNAPSHOT": trackers.artifacts.on_activity,
            "ACTIVITY_DELTA": trackers.artifacts.on_activity,
            "RAW": self._on_raw,
            "CUSTOM": interrupts.on_custom,
            "USAGE_METADATA": trackers.tokens.on_usage_metadata,
            "HITL_PROMPT": interrupts.on_prompt,
            "HITL_RESPONSE": interrupts.on_response,
            "HUMAN_INPUT_REQUESTED": interrupts.on_prompt,
            "HUMAN_INPUT_RECEIVED": interrupts.on_response,
        }

    def end_chunks_before(self, event_type: str, event: Record) -> None:
        """End the chunks that an event follows. Its type is none of TYPES_BETWEEN_CHUNKS."""
        if event_type in _TYPES_THAT_END_ALL_CHUNKS:
            for subagent_id in list(self._trackers.chunked_by_subagent):
                self._end_chunks(subagent_id)
        else:
            self._end_chunks(subagent_id_of(event))

    def _on_start(self, handler: _DraftHandler, event: Record) -> None:
        self._add_to_history(handler(event), event)

    def _on_chunk(self, handler: _DraftHandler, event: Record) -> None:
        draft = handler(event)
        subagent_id = subagent_id_of(event)
        if self._trackers.chunked_by_subagent.get(subagent_id) is not draft:
            self._end_chunks(subagent_id)
            self._trackers.chunked_by_subagent[subagent_id] = draft
            self._add_to_history(draft, event)

    def _end_chunks(self, subagent_id: str) -> None:
        draft = self._trackers.chunked_by_subagent.pop(subagent_id, None)
        if isinstance(draft, ToolCallDraft):
            self._trackers.calls.end_arguments(draft)
        elif isinstance(draft, MessageDraft):
            self._trackers.finish_message(draft, Outcome.OK, draft.last_text or draft.start)

    def _add_to_history(self, draft: SpanDraft, event: Record) -> None:
        """Count the message that has begun. A tool call is part of its parent message, if it names one."""
        self._history.note_message(identifier(event, "parentMessageId", "messageId") or draft.key)

    def _on_result(self, event: Record) -> None:
        # This comes first, since an undecided snapshot may hold the call that the result belongs to.
        self._history.note_work()
        if self._trackers.calls.on_result(event):
            self._history.note_message(identifier(event, "messageId"))
            self._trackers.artifacts.add_media(event.get("content"))

    def _on_raw(self, event: Record) -> None:
        if event.get("source") == agno.SOURCE:
            self._trackers.agno.on_raw(event)
        else:
            self._trackers.graph.on_raw(event)

    def _on_subagent_started(self, event: Record) -> None:
        call = self._trackers.calls.by_id.get(identifier(event, "parentToolCallId"))
        self._trackers.steps.on_subagent_started(event, call)

    def _on_state_snapshot(self, event: Record) -> None:
        self._trackers.state.on_snapshot(event, self._step_of(event))

    def _on_state_delta(self, event: Record) -> None:
        self._trackers.state.on_delta(event, self._step_of(event))

    def _step_of(self, event: Record) -> SpanDraft | None:
        return self._trackers.graph.find_node(event) or self._trackers.steps.current_step(subagent_id_of(event))
