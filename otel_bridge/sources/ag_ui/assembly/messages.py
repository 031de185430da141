"""Streamed text and reasoning."""

from collections.abc import Callable
from dataclasses import dataclass

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier
from otel_bridge.assembly.streaming import StreamMeter, milliseconds
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.privacy import content
from otel_bridge.sources.ag_ui.assembly.events import label
from otel_bridge.sources.ag_ui.assembly.payloads import Pieces
from otel_bridge.sources.ag_ui.assembly.steps import Steps, subagent_id_of
from otel_bridge.sources.ag_ui.assembly.totals import Totals
from otel_bridge.sources.ag_ui.assembly.tree import Item, Moment, Tree

ASSISTANT = "assistant"
IDS_REMEMBERED = 1000  # of one run's messages, to know them again in a snapshot


@dataclass(slots=True, eq=False, kw_only=True)
class Message(Item):
    role: str
    text: Pieces
    part: StreamMeter  # since it was last opened. The pause before a reopening is no stall.
    last: Moment | None = None  # of its last piece of text
    model: Item | None = None  # the call that wrote it, whose span then stands for it

    def describe(self, tree: Tree) -> None:
        # Several servers put an empty message before each tool call.
        is_empty = self.last is None and self.role != "reasoning" and self.outcome is Outcome.OK
        self.is_silent = self.is_silent or is_empty or self.model is not None
        if tree.keeps_text and (said := str(self.text)):
            self.summary = said
            if tree.keeps_content:
                part = {"type": "reasoning" if self.role == "reasoning" else "text", "content": said}
                role = ASSISTANT if self.role == "reasoning" else self.role
                self.content = {names.OUTPUT_MESSAGES: [content.message(role, [part], "stop")]}


class Messages:
    """Text or reasoning: each has its own ids."""

    def __init__(
        self, tree: Tree, steps: Steps, totals: Totals, role: str, model_of: Callable[[str, str], Item | None]
    ) -> None:
        self.streamed: Recent[str, bool] = Recent(IDS_REMEMBERED)
        self.answers = 0
        self._tree = tree
        self._steps = steps
        self._totals = totals
        self._role = role
        self._model_of = model_of
        self._index: dict[str, Message] = {}
        self._latest: dict[str, Message] = {}  # by lane, for events without an id
        self._block: tuple[Moment, str] | None = None  # start and lane of one that has no message yet

    def on_start(self, event: Record) -> Message:
        message = self._find(event)
        if message is not None and message.end is None:
            self._tree.report(Rule.DUPLICATE, f"message {message.key} starts while it is open")
            return message
        return self._open(event, message)

    def on_content(self, event: Record) -> None:
        message = self._find(event)
        if message is None or message.end is not None:
            self._tree.report(Rule.OUT_OF_ORDER, f"message {identifier(event, 'messageId')} has text but is not open")
            message = self._open(event, message)
        self._add(message, event.get("delta"))

    def on_end(self, event: Record) -> None:
        message = self._find(event)
        if message is not None and message.end is None:
            self.finish(message)
        else:
            self._tree.report(Rule.END_WITHOUT_START, f"message {identifier(event, 'messageId')} ends but is not open")

    def on_chunk(self, event: Record) -> Message:
        message = self._find(event)
        if message is None or message.end is not None:
            message = self._open(event, message)
        self._add(message, event.get("delta"))
        return message

    def on_block_start(self, event: Record) -> None:
        """Reasoning comes in blocks. The first message of a block takes over its start."""
        self.end_block()
        self._block = self._tree.now, subagent_id_of(event)

    def end_block(self, event: Record | None = None) -> None:
        """A block without any message is reasoning that the model keeps to itself."""
        if message := self.open_block():
            self.finish(message)

    def open_block(self) -> Message | None:
        return self._open({"subagentRunId": self._block[1]}, None) if self._block else None

    def add_whole(self, message_id: str, said: str, seen: Moment, *, has_span: bool) -> None:
        """An answer that was never streamed. Nothing says how long it took."""
        message = self._open({"messageId": message_id}, None)
        message.parent = None
        message.model = None
        message.last = seen
        message.start = Moment(seen.ns, False)
        message.is_silent = not has_span
        message.part.add(len(said), None)
        message.text.add(said)
        self._totals.note_content(seen)
        self.finish(message, end=seen)

    def finish(self, message: Message, outcome: Outcome = Outcome.OK, end: Moment | None = None) -> None:
        if message.end is not None:
            return
        part = message.part
        message.part = StreamMeter(self._tree.options.stall_ms)
        holder = message.model or message
        holder.meter = holder.meter or StreamMeter()
        holder.meter.merge(part)
        if message.role == ASSISTANT and part.chunks:
            self.streamed[message.key] = True
            self.answers += 1
            self._totals.add_text(part, "" if message.lane else str(message.text))
            if message.model is not None:
                message.model.summary = message.model.summary or str(message.text)
        if self._latest.get(message.lane) is message:
            del self._latest[message.lane]
        self._tree.finish(message, outcome, end)

    def _find(self, event: Record) -> Message | None:
        key = event.get("messageId")
        if type(key) is not str or not key:
            key = identifier(event, "messageId")
            if not key:
                return self._latest.get(subagent_id_of(event))
        return self._index.get(key)

    def _open(self, event: Record, earlier: Message | None) -> Message:
        tree = self._tree
        lane = subagent_id_of(event)
        key = identifier(event, "messageId")
        if earlier is not None and earlier.key and self._index.get(earlier.key) is earlier:
            tree.reopen(message := earlier)
        else:
            is_text = self._role == ASSISTANT
            role = (is_text and label(event, "role")) or self._role
            part = StreamMeter(tree.options.stall_ms)
            message = Message(Kind.MESSAGE, "" if is_text else role, lane, role=role, text=tree.pieces(), part=part)
            model = self._model_of(key, lane) if role == self._role else None
            if model is None:
                self._steps.location(message)
            else:
                message.parent = model
                message.model = model if is_text else None
            tree.open(message, self._index, key).set({names.MESSAGE_ID: key, names.MESSAGE_ROLE: role})
        if self._block is not None and self._block[1] == lane:
            message.start = min(message.start, self._block[0])
            self._block = None
        self._latest[message.lane] = message
        return message

    def _add(self, message: Message, delta: object) -> None:
        if type(delta) is not str or not delta:
            return
        tree = self._tree
        if message.last is None and message.role == ASSISTANT:
            self._totals.note_content(tree.now)
            model = message.model
            if model is not None and model.start.is_known and tree.is_stamped:
                model.attributes.setdefault(names.TIME_TO_FIRST_CONTENT_MS, milliseconds(tree.ns - model.start.ns))
        message.last = Moment(tree.ns, tree.is_stamped)
        message.part.add(len(delta), tree.ns if tree.is_stamped and tree.is_exact else None)
        if tree.keeps_text:
            message.text.add(delta)
