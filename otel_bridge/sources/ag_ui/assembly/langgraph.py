"""LangGraph's own events, which its adapter passes on as RAW: the true nodes, model calls and tool runs."""

from dataclasses import dataclass
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import count, identifier, mapping, sequence, text
from otel_bridge.assembly.streaming import StreamMeter
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import GUESS, Kind, Outcome
from otel_bridge.model.times import SECOND
from otel_bridge.privacy import content
from otel_bridge.sources.ag_ui.assembly.calls import TOOL_ERROR, Call, Calls
from otel_bridge.sources.ag_ui.assembly.events import label, objects
from otel_bridge.sources.ag_ui.assembly.messages import IDS_REMEMBERED
from otel_bridge.sources.ag_ui.assembly.payloads import error_text, parsed, text_of
from otel_bridge.sources.ag_ui.assembly.steps import Steps, subagent_id_of
from otel_bridge.sources.ag_ui.assembly.tokens import Tokens, from_langchain
from otel_bridge.sources.ag_ui.assembly.tree import Item, Tree

_UUID_LENGTH = 36  # a message's id ends with that of the model call
_MOST_DOUBTS = 256  # failures in one step of the graph
_ROLES = {"human": "user", "ai": "assistant"}


@dataclass(slots=True, eq=False)
class _ModelCall(Item):
    whole_length: int = 0  # of its text

    def describe(self, tree: Tree) -> None:
        if self.meter is None and self.whole_length:
            self.meter = StreamMeter()
            self.meter.add(self.whole_length, None)


class Graph:
    def __init__(self, tree: Tree, steps: Steps, calls: Calls, tokens: Tokens) -> None:
        self.name = ""
        self.has_model_calls = False
        self.written: Recent[str, bool] = Recent(IDS_REMEMBERED)  # the messages that model calls wrote
        self.suspended_calls: dict[str, str] = {}  # the tool of each
        self._tree = tree
        self._steps = steps
        self._calls = calls
        self._tokens = tokens
        self._running: dict[str, Item] = {}  # by LangChain's run id
        self._speaking: Item | None = None  # the model call whose RAW event came last
        self._doubts: list[Item] = []
        self._step_number = 0

    def model_of(self, message_id: str, lane: str) -> Item | None:
        """The model call that is writing this message."""
        for model in (self._running.get(message_id[-_UUID_LENGTH:]), self._speaking):
            if model is not None and model.kind is Kind.MODEL and model.end is None and model.lane == lane:
                return model
        return None

    def node_of(self, event: Record) -> Item | None:
        """The node that an event was derived from."""
        node = self._running.get(text(mapping(event, "rawEvent"), "run_id"))
        return node if node is not None and node.kind is Kind.STEP else None

    def on_raw(self, event: Record) -> None:
        raw = mapping(event, "event")
        name = text(raw, "event")
        run_id = text(raw, "run_id")
        family, _, phase = name.rpartition("_")
        if not run_id or family not in ("on_chain", "on_chat_model", "on_llm", "on_tool"):
            return
        item = self._running.get(run_id)
        if phase == "start" and item is None:
            start = {"on_chain": self._start_node, "on_tool": self._start_tool}.get(family, self._start_model)
            item = start(raw, subagent_id_of(event))
            if item is not None:
                self._running[run_id] = item
                self._forget_abandoned()
        elif item is None or item.end is not None:
            self._running.pop(run_id, None)
        elif phase == "stream" and item.kind is Kind.MODEL:
            self._speaking = item
            if self._tree.is_exact and self._tree.is_stamped and item.start.is_known:
                item.attributes.setdefault(names.TIME_TO_FIRST_CHUNK, (self._tree.ns - item.start.ns) / SECOND)
        elif phase in ("end", "error"):
            del self._running[run_id]
            self._end(item, mapping(raw, "data"), failed=phase == "error")

    def settle(self, *, was_interrupted: bool, error: str = "") -> None:
        """An interrupt is an exception, and RAW events do not say which one was raised."""
        for item in self._doubts:
            top = item
            while top.parent is not None:
                top = top.parent
            if item.is_in_doubt and (top.is_in_doubt or top.end is None):
                if was_interrupted:
                    item.outcome = Outcome.SUSPENDED
                    if item.kind is Kind.TOOL:
                        self.suspended_calls[item.key] = item.subject
                else:
                    item.error = item.error or error
        self._drop_doubts()

    def _drop_doubts(self) -> None:
        for item in self._doubts:
            item.is_in_doubt = False
        self._doubts.clear()

    def _forget_abandoned(self) -> None:
        """Those that ended by other means, and whose RAW end never came."""
        if len(self._running) > 2 * len(self._tree.unfinished) + _MOST_DOUBTS:
            self._running = {run_id: item for run_id, item in self._running.items() if item.end is None}

    def _parent(self, raw: Record, lane: str) -> Item | None:
        for run_id in reversed(sequence(raw, "parent_ids")):
            if type(run_id) is str and (item := self._running.get(run_id)) is not None:
                return item if item.lane == lane or not lane else self._steps.agent(lane)
        is_placed = self._steps.are_from_graph and sequence(raw, "parent_ids")
        return self._steps.agent(lane) if is_placed else self._steps.current(lane) or self._steps.agent(lane)

    def _start_node(self, raw: Record, lane: str) -> Item | None:
        """Routers, prompts and the other runnables within a node are chains too, and make no span."""
        name = text(raw, "name")
        tags = [tag for tag in sequence(raw, "tags") if type(tag) is str]
        if not any(tag.startswith("graph:step:") for tag in tags):
            if not self.name and raw.get("parent_ids") == []:
                self.name = name
            return None
        if "langsmith:hidden" in tags:
            return None
        if not self._steps.are_from_graph:
            self._steps.hand_over_to_graph()
        parent = self._parent(raw, lane) if sequence(raw, "parent_ids") else self._steps.agent(lane)
        if parent is None:
            number = count(mapping(raw, "metadata"), "langgraph_step")
            if number > self._step_number or any(item.subject == name for item in self._doubts):
                self._drop_doubts()  # the graph went on or tried again, so those were real failures
            self._step_number = number
        return self._steps.open(name, lane, parent)

    def _start_model(self, raw: Record, lane: str) -> Item:
        metadata = mapping(raw, "metadata")
        name = text(metadata, "ls_model_name")
        model = self._speaking = self._tree.open(_ModelCall(Kind.MODEL, name, lane, self._parent(raw, lane)))
        model.set({names.REQUEST_MODEL: name, names.PROVIDER: label(metadata, "ls_provider")})
        if self._tree.keeps_content:
            batches = sequence(mapping(mapping(raw, "data"), "input"), "messages")
            if prompt := [_message(each) for batch in batches for each in objects(batch)]:
                model.content = {names.INPUT_MESSAGES: prompt}
        return model

    def _start_tool(self, raw: Record, lane: str) -> Item:
        """Older versions name the call only at its end. Until then it is taken for the first that waits."""
        calls = self._calls
        tool = text(raw, "name")
        call_id = identifier(mapping(raw, "metadata"), "lc_tool_call_id")
        call = calls.index.get(call_id)
        if call is not None and (call.has_run or call.end is not None):
            # a tool that another tool calls inherits that one's id
            call = None
            call_id = ""
        is_guess = False
        if not call_id:
            waiting = (each for each in calls.index.values() if not each.has_run and each.end is None)
            call = next((each for each in waiting if each.subject == tool and each.lane == lane), None)
            is_guess = call is not None
        call = call or calls.open(call_id, tool, lane)
        call.move(self._parent(raw, lane))
        call.start = self._tree.now
        call.has_run = True
        call.is_inferred = False
        call.attributes.pop(names.MATCH, None)
        call.set({names.MATCH: is_guess and GUESS})
        if self._tree.keeps_text:
            call.arguments = mapping(raw, "data").get("input")
        return call

    def _end(self, item: Item, data: Record, *, failed: bool) -> None:
        output = mapping(data, "output")
        outcome = Outcome.ERROR if failed else Outcome.OK
        if failed:
            item.error = error_text(data)
            if len(self._doubts) < _MOST_DOUBTS:
                item.is_in_doubt = True
                self._doubts.append(item)
        if isinstance(item, Call):
            self._confirm(item, identifier(data, "tool_call_id") or identifier(output, "tool_call_id"))
            if failed or output.get("status") == "error":
                outcome = Outcome.ERROR
                item.error_type = TOOL_ERROR
            if self._tree.keeps_text:
                item.result = output["content"] if "content" in output else data.get("output")
        elif isinstance(item, _ModelCall) and not failed:
            self._describe_output(item, output)
        if item.kind is Kind.STEP:
            self._steps.finish(item, outcome)
        else:
            self._tree.finish(item, outcome)

    def _confirm(self, call: Call, call_id: str) -> None:
        calls = self._calls
        if not call_id:
            calls.without_id = None if call.key else call
            return
        call.attributes.pop(names.MATCH, None)
        if call_id == call.key:
            return
        other = calls.index.get(call_id)
        mistaken_id = call.key
        if other is not None and other.end is not None:
            other = None
        if other is None and mistaken_id:
            other = calls.open("", call.subject, call.lane)
        calls.identify(call, call_id)
        if other is not None:
            calls.identify(other, mistaken_id)
            call.writing, other.writing = other.writing, call.writing
            if not (mistaken_id or other.has_run or other.is_parent):
                other.is_silent = True
                self._tree.finish(other)

    def _describe_output(self, model: _ModelCall, output: Record) -> None:
        about = mapping(output, "response_metadata")
        said = text_of(output.get("content"))
        name = text(about, "model_name", "model")
        reason = label(about, "finish_reason", "stop_reason")
        model.subject = model.subject or name
        model.whole_length = len(said)
        model.set({names.RESPONSE_MODEL: name, names.FINISH_REASONS: reason and [reason]})
        model.set({names.RESPONSE_ID: identifier(output, "id")})
        if (usage := from_langchain(mapping(output, "usage_metadata"))) is not None:
            provider = str(model.attributes.get(names.PROVIDER, ""))
            self._tokens.add_call(model.attributes, usage, name or model.subject, provider)
            if not output.get("tool_calls") and type(output.get("content")) is str:
                model.stated_tokens = max(usage.output - usage.reasoning, 0)
        self.written[identifier(output, "id")] = self.has_model_calls = True
        if self._tree.keeps_text:
            model.summary = said
        if self._tree.keeps_content:
            answer = _message(output | {"type": "ai"}, reason or "stop")
            model.content = (model.content or {}) | {names.OUTPUT_MESSAGES: [answer]}


def _message(message: Record, finish_reason: str = "") -> dict[str, Any]:
    """A message of LangChain, in the shape of the conventions."""
    role = text(message, "type", "role")
    said = text_of(message.get("content"))
    parts: list[dict[str, Any]] = [{"type": "text", "content": said}] if said else []
    if role == "tool":
        parts = [{"type": "tool_call_response", "id": identifier(message, "toolCallId"), "response": parsed(said)}]
    for call in objects(message.get("toolCalls", message.get("tool_calls"))):
        parts.append(
            {"type": "tool_call", "id": call.get("id"), "name": call.get("name"), "arguments": call.get("args")}
        )
    return content.message(_ROLES.get(role, role), parts, finish_reason)
