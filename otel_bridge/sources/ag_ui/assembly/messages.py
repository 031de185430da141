"""Makes the spans of streamed text and reasoning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.builder.operations import reasoning_part, text_part
from otel_bridge.assembly.fields import identifier, label
from otel_bridge.assembly.streaming import StreamMeter, milliseconds
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.privacy import content
from otel_bridge.sources.ag_ui.assembly.events import subagent_id_of
from otel_bridge.sources.ag_ui.assembly.payloads import TextBuffer
from otel_bridge.sources.ag_ui.assembly.steps import StepTracker
from otel_bridge.sources.ag_ui.assembly.totals import RunTotals
from otel_bridge.sources.ag_ui.assembly.tree import IDS_REMEMBERED, EventTime, RunTree, SpanDraft

ASSISTANT = "assistant"
REASONING = "reasoning"

# Given the ids of a message and of its subagent, this finds the model call that is writing the message.
ModelCallFinder = Callable[[str, str], SpanDraft | None]


@dataclass(slots=True, eq=False, kw_only=True)
class MessageDraft(SpanDraft):
    """Collects one message of text or reasoning."""

    role: str
    text: TextBuffer
    segment: StreamMeter  # It measures the text since the last opening, so the pause before a reopening is no stall.
    last_text: EventTime | None = None
    model_call: SpanDraft | None = None  # If the call that wrote the message is known, its span stands for both.
    work_before_end: int = 0  # This was the tree's `finished_work` when the message last ended.

    def finalize(self, tree: RunTree) -> None:
        """Discard a message that needs no span, and attach the text that the content level allows."""
        # Several servers put an empty message before each tool call.
        is_empty = self.last_text is None and self.role != REASONING and self.outcome is Outcome.OK
        if is_empty or self.model_call is not None:
            self.is_discarded = True
        self.summary = str(self.text)
        if tree.keeps_content and self.summary:
            is_reasoning = self.role == REASONING
            part = reasoning_part(self.summary) if is_reasoning else text_part(self.summary)
            role = ASSISTANT if is_reasoning else self.role
            self.content = {names.OUTPUT_MESSAGES: [content.message(role, [part], "stop")]}


class _EmptyBlock(NamedTuple):
    """Describes a block of reasoning that has begun but has no message yet."""

    start: EventTime
    subagent_id: str


class MessageTracker:
    """Follows either the text or the reasoning of a run. The two have separate ids, so each has its own tracker."""

    def __init__(
        self, tree: RunTree, steps: StepTracker, totals: RunTotals, role: str, find_model_call: ModelCallFinder
    ) -> None:
        """Start a tracker for text if `role` is ASSISTANT, or for reasoning if it is REASONING."""
        self.streamed_ids: Recent[str, bool] = Recent(IDS_REMEMBERED)  # These are the assistant's messages with text.
        self.streamed_count = 0
        self._tree = tree
        self._steps = steps
        self._totals = totals
        self._role = role
        self._find_model_call = find_model_call
        self._by_id: dict[str, MessageDraft] = {}
        self._latest_by_subagent: dict[str, MessageDraft] = {}  # Events without a message id belong to these.
        self._empty_block: _EmptyBlock | None = None

    def on_start(self, event: Record) -> MessageDraft:
        message = self._find(event)
        if message is not None and message.is_open:
            self._tree.report(Rule.DUPLICATE, f"message {message.key} starts while it is open")
            return message
        return self._open(event, message)

    def on_content(self, event: Record) -> None:
        message = self._find(event)
        # This runs for every streamed token, so it reads `end` and saves the call of `is_open`.
        if message is None or message.end is not None:
            self._tree.report(Rule.OUT_OF_ORDER, f"message {identifier(event, 'messageId')} has text but is not open")
            message = self._open(event, message)
        self._add_text(message, event.get("delta"))

    def on_end(self, event: Record) -> None:
        message = self._find(event)
        if message is not None and message.is_open:
            self.finish(message)
        else:
            self._tree.report(Rule.END_WITHOUT_START, f"message {identifier(event, 'messageId')} ends but is not open")

    def on_chunk(self, event: Record) -> MessageDraft:
        """Add the text of a chunk event, which opens its message by itself."""
        message = self._find(event)
        if message is None or message.end is not None:
            message = self._open(event, message)
        self._add_text(message, event.get("delta"))
        return message

    def on_block_start(self, event: Record) -> None:
        """Begin a block of reasoning. Its first message will take over its start."""
        self._finish_empty_block()
        self._empty_block = _EmptyBlock(self._tree.now, subagent_id_of(event))

    def on_block_end(self, event: Record) -> None:
        self._finish_empty_block()

    def open_empty_block(self) -> MessageDraft | None:
        """Open a draft for a block that has no message. That is reasoning which the model keeps to itself."""
        if self._empty_block is None:
            return None
        return self._open({"subagentRunId": self._empty_block.subagent_id}, None)

    def add_unstreamed(self, message_id: str, answer: str, first_seen: EventTime, *, has_span: bool) -> None:
        """Add an answer that appeared only in a snapshot. Nothing says how long it took to write."""
        message = self._open({"messageId": message_id}, None)
        message.parent = None
        message.model_call = None
        message.start = first_seen.as_unknown()
        message.last_text = first_seen
        message.is_discarded = not has_span
        message.segment.add(len(answer), None)
        message.text.add(answer)
        self._totals.note_text_start(first_seen)
        self.finish(message, end=first_seen)

    def finish(self, message: MessageDraft, outcome: Outcome = Outcome.OK, end: EventTime | None = None) -> None:
        """End an open message, and add its measurements to its span and to the run's totals."""
        if not message.is_open:
            return
        segment = message.segment
        message.segment = StreamMeter(self._tree.options.stall_ms)
        measured = message.model_call or message
        if measured.meter is None:
            measured.meter = StreamMeter()
        measured.meter.merge(segment)
        if message.role == ASSISTANT and segment.chunks:
            self._count_streamed(message, segment)
        if self._latest_by_subagent.get(message.subagent_id) is message:
            del self._latest_by_subagent[message.subagent_id]
        _leave_outlived_model_call(message)
        message.work_before_end = self._tree.finished_work
        self._tree.finish(message, outcome, end)

    def _count_streamed(self, message: MessageDraft, segment: StreamMeter) -> None:
        self.streamed_ids[message.key] = True
        self.streamed_count += 1
        text = str(message.text)
        # What a subagent says is not the run's answer.
        self._totals.add_text(segment, "" if message.subagent_id else text)
        if message.model_call is not None and not message.model_call.summary:
            message.model_call.summary = text

    def _finish_empty_block(self) -> None:
        if message := self.open_empty_block():
            self.finish(message)

    def _find(self, event: Record) -> MessageDraft | None:
        """Return the open or held message that an event belongs to."""
        message_id = event.get("messageId")
        # Nearly every id is a string, and needs no further reading.
        if type(message_id) is not str or not message_id:
            message_id = identifier(event, "messageId")
            if not message_id:
                return self._latest_by_subagent.get(subagent_id_of(event))
        return self._by_id.get(message_id)

    def _open(self, event: Record, earlier: MessageDraft | None) -> MessageDraft:
        """Open the event's message.

        If `earlier` is a held message with the same id, that one goes on. But some servers give all messages of a run
        one id, so it is another message if a tool call or other work lies between the two.
        """
        if earlier is None or not earlier.key or self._by_id.get(earlier.key) is not earlier:
            message = self._open_new(event, reuses_id=False)
        elif earlier.work_before_end == self._tree.finished_work:
            message = earlier
            self._tree.reopen(message)
        else:
            message = self._open_new(event, reuses_id=True)
        if self._empty_block is not None and self._empty_block.subagent_id == subagent_id_of(event):
            message.start = min(message.start, self._empty_block.start)
            self._empty_block = None
        self._latest_by_subagent[message.subagent_id] = message
        return message

    def _open_new(self, event: Record, *, reuses_id: bool) -> MessageDraft:
        tree = self._tree
        subagent_id = subagent_id_of(event)
        message_id = identifier(event, "messageId")
        is_reasoning = self._role == REASONING
        stated_role = "" if is_reasoning else label(event, "role")
        role = stated_role or self._role
        message = MessageDraft(
            Kind.MESSAGE,
            REASONING if is_reasoning else "",
            subagent_id,
            has_own_numbering=reuses_id,
            role=role,
            text=tree.new_text_buffer(),
            segment=StreamMeter(tree.options.stall_ms),
        )
        # A server may also stream messages of the user or the system, which no model wrote.
        model_call = self._find_model_call(message_id, subagent_id) if role == self._role else None
        if model_call is None:
            self._steps.assign_parent(message)
        else:
            message.parent = model_call
            if model_call.stands_for_its_text and not is_reasoning:
                message.model_call = model_call
        message.set_attributes({names.MESSAGE_ID: message_id, names.MESSAGE_ROLE: role})
        return tree.open(message, self._by_id, message_id)

    def _add_text(self, message: MessageDraft, delta: object) -> None:
        if type(delta) is not str or not delta:
            return
        tree = self._tree
        if message.last_text is None and message.role == ASSISTANT:
            self._note_first_text(message)
        message.last_text = EventTime(tree.now_ns, tree.is_time_known)
        message.segment.add(len(delta), tree.now_ns if tree.is_time_known and tree.has_precise_times else None)
        if tree.keeps_text:
            message.text.add(delta)

    def _note_first_text(self, message: MessageDraft) -> None:
        now = self._tree.now
        self._totals.note_text_start(now)
        model_call = message.parent
        if model_call is not None and model_call.kind is Kind.MODEL and model_call.start.is_known and now.is_known:
            model_call.attributes.setdefault(names.TIME_TO_FIRST_CONTENT_MS, milliseconds(now.ns - model_call.start.ns))


def _leave_outlived_model_call(message: MessageDraft) -> None:
    """Move a message up if its text went on after its model call. An Agno team writes one message in several calls."""
    call = message.parent
    if call is None or call.kind is not Kind.MODEL or call.stands_for_its_text:
        return
    if call.end is not None and message.last_text is not None and message.last_text.ns > call.end.ns:
        message.parent = call.parent
