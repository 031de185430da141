"""Reads LangGraph's own events, which its adapter passes on as RAW. They show the true nodes, model calls and tools.

LangChain calls each node, model call and tool execution a run, and gives it a `run_id`. That id has nothing to do with
the AG-UI run, and is called `langchain_id` here.
"""

from dataclasses import dataclass
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.builder.operations import text_part, tool_call_part
from otel_bridge.assembly.fields import count, identifier, label, mapping, sequence, text
from otel_bridge.assembly.json_values import parse_if_json
from otel_bridge.assembly.streaming import StreamMeter
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.model.times import SECOND
from otel_bridge.privacy import content
from otel_bridge.sources.ag_ui.assembly.calls import TOOL_ERROR, ToolCallDraft, ToolCallTracker
from otel_bridge.sources.ag_ui.assembly.events import camel_objects, subagent_id_of
from otel_bridge.sources.ag_ui.assembly.payloads import error_text, text_of
from otel_bridge.sources.ag_ui.assembly.steps import StepTracker
from otel_bridge.sources.ag_ui.assembly.tokens import TokenTracker, read_langchain_usage
from otel_bridge.sources.ag_ui.assembly.tree import IDS_REMEMBERED, RunTree, SpanDraft

_FAMILIES = ("on_chain", "on_chat_model", "on_llm", "on_tool")
_UUID_LENGTH = 36  # A message's id ends with the UUID of the model call that wrote it.
# The conventions have other names than LangChain for these providers.
_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_ROLES = {"human": "user", "ai": "assistant"}


@dataclass(slots=True, eq=False)
class _GraphModelCall(SpanDraft):
    """Collects one model call."""

    output_characters: int = 0

    def finalize(self, tree: RunTree) -> None:
        """Count the output as one chunk if it was not streamed."""
        if self.meter is None and self.output_characters:
            self.meter = StreamMeter()
            self.meter.add(self.output_characters, None)


class LangGraphTracker:
    """Makes steps and model calls from RAW events, and gives tool calls their measured start and end.

    LangGraph interrupts a graph by raising an exception, and RAW events do not say which exception was raised. So each
    failure stays undecided until the graph goes on, which makes it real, or until the run ends.
    """

    def __init__(self, tree: RunTree, steps: StepTracker, calls: ToolCallTracker, tokens: TokenTracker) -> None:
        self.graph_name = ""
        self.has_model_calls = False
        self.written_message_ids: Recent[str, bool] = Recent(IDS_REMEMBERED)  # This run's model calls wrote them.
        self.suspended_calls: dict[str, str] = {}  # This maps the id of each call that raised an interrupt to its tool.
        self._tree = tree
        self._steps = steps
        self._calls = calls
        self._tokens = tokens
        self._by_langchain_id: dict[str, SpanDraft] = {}
        self._latest_model_call: SpanDraft | None = None  # The most recent RAW event of any model call was its own.
        self._undecided_failures: list[SpanDraft] = []
        self._step_number = 0

    def find_model_call(self, message_id: str, subagent_id: str) -> SpanDraft | None:
        """Return the model call that is writing a message."""
        named_in_id = self._by_langchain_id.get(message_id[-_UUID_LENGTH:])
        for draft in (named_in_id, self._latest_model_call):
            if draft is not None and draft.kind is Kind.MODEL and draft.is_open and draft.subagent_id == subagent_id:
                return draft
        return None

    def find_node(self, event: Record) -> SpanDraft | None:
        """Return the node from whose event the adapter derived an AG-UI event."""
        draft = self._by_langchain_id.get(text(mapping(event, "rawEvent"), "run_id"))
        if draft is not None and draft.kind is Kind.STEP:
            return draft
        return None

    def on_raw(self, event: Record) -> None:
        raw = mapping(event, "event")
        langchain_id = text(raw, "run_id")
        family, _, phase = text(raw, "event").rpartition("_")
        if not langchain_id or family not in _FAMILIES:
            return
        draft = self._by_langchain_id.get(langchain_id)
        if draft is None:
            if phase == "start" and (started := self._start(family, raw, subagent_id_of(event))):
                self._by_langchain_id[langchain_id] = started
        elif not draft.is_open:
            del self._by_langchain_id[langchain_id]  # Another event has ended it.
        elif phase == "stream" and draft.kind is Kind.MODEL:
            self._on_model_chunk(draft)
        elif phase in ("end", "error"):
            del self._by_langchain_id[langchain_id]
            self._end(draft, mapping(raw, "data"), failed=phase == "error")

    def decide_failures(self, *, was_interrupted: bool, error: str = "") -> None:
        """Decide at the end of the run whether the last failures were an interrupt, or were the run's `error`."""
        for draft in self._undecided_failures:
            if not draft.may_be_interrupt or _was_handled(draft):
                continue
            if was_interrupted:
                draft.outcome = Outcome.SUSPENDED
                if draft.kind is Kind.TOOL:
                    self.suspended_calls[draft.key] = draft.subject
            elif not draft.error:
                draft.error = error
        self._clear_undecided_failures()

    def _clear_undecided_failures(self) -> None:
        for draft in self._undecided_failures:
            draft.may_be_interrupt = False
        self._undecided_failures.clear()

    def _find_parent(self, raw: Record, subagent_id: str) -> SpanDraft | None:
        """Return the nearest ancestor of a RAW event that has a span."""
        parent_ids = sequence(raw, "parent_ids")
        for langchain_id in reversed(parent_ids):
            ancestor = self._by_langchain_id.get(langchain_id) if type(langchain_id) is str else None
            if ancestor is None:
                continue
            if subagent_id and ancestor.subagent_id != subagent_id:
                return self._steps.subagent(subagent_id)  # The subagent stands between the two.
            return ancestor
        if parent_ids and self._steps.are_from_graph:
            return self._steps.subagent(subagent_id)  # It is known to be in no node.
        return self._steps.current_parent(subagent_id)

    def _start(self, family: str, raw: Record, subagent_id: str) -> SpanDraft | None:
        if family == "on_chain":
            return self._start_node(raw, subagent_id)
        if family == "on_tool":
            return self._start_tool(raw, subagent_id)
        return self._start_model_call(raw, subagent_id)

    def _start_node(self, raw: Record, subagent_id: str) -> SpanDraft | None:
        """Open a step for a chain that is a node. The graph itself, routers and prompts are chains without a span."""
        name = text(raw, "name")
        tags = [tag for tag in sequence(raw, "tags") if type(tag) is str]
        if not any(tag.startswith("graph:step:") for tag in tags):
            if not self.graph_name and raw.get("parent_ids") == []:
                self.graph_name = name
            return None
        if "langsmith:hidden" in tags:
            return None
        if not self._steps.are_from_graph:
            self._steps.hand_over_to_graph()
        if sequence(raw, "parent_ids"):
            parent = self._find_parent(raw, subagent_id)
        else:
            parent = self._steps.subagent(subagent_id)
        if parent is None:
            self._note_top_level_node(name, count(mapping(raw, "metadata"), "langgraph_step"))
        return self._steps.open_step(name, subagent_id, parent)

    def _note_top_level_node(self, name: str, step_number: int) -> None:
        """Take the undecided failures for real ones if the graph has gone on, or tries a failed node again."""
        is_retry = any(draft.subject == name for draft in self._undecided_failures)
        if step_number > self._step_number or is_retry:
            self._clear_undecided_failures()
        self._step_number = step_number

    def _start_model_call(self, raw: Record, subagent_id: str) -> SpanDraft:
        metadata = mapping(raw, "metadata")
        model = text(metadata, "ls_model_name")
        call = self._tree.open(_GraphModelCall(Kind.MODEL, model, subagent_id, self._find_parent(raw, subagent_id)))
        call.stands_for_its_text = True
        provider = label(metadata, "ls_provider")
        call.set_attributes({names.REQUEST_MODEL: model, names.PROVIDER: _PROVIDERS.get(provider, provider)})
        call.attributes[names.REQUEST_STREAM] = True
        if self._tree.keeps_content:
            messages = _input_messages(raw)
            if messages:
                call.content = {names.INPUT_MESSAGES: messages}
        self._latest_model_call = call
        return call

    def _on_model_chunk(self, call: SpanDraft) -> None:
        tree = self._tree
        self._latest_model_call = call
        if tree.has_precise_times and tree.is_time_known and call.start.is_known:
            call.attributes.setdefault(names.TIME_TO_FIRST_CHUNK, (tree.now_ns - call.start.ns) / SECOND)

    def _start_tool(self, raw: Record, subagent_id: str) -> SpanDraft:
        """Start the execution of a call that the model has written, or of one that the stream has not announced."""
        tool = text(raw, "name")
        call_id = identifier(mapping(raw, "metadata"), "lc_tool_call_id")
        call = self._calls.by_id.get(call_id)
        if call is not None and not _awaits_execution(call):
            # A tool that another tool calls inherits that tool's call id.
            call = None
            call_id = ""
        is_guess = False
        if not call_id:
            # Older versions name the call only at its end, where `_confirm_id` corrects a wrong guess.
            call = self._first_waiting_call(tool, subagent_id)
            is_guess = call is not None
        if call is None:
            call = self._calls.open(call_id, tool, subagent_id)
        call.move_under(self._find_parent(raw, subagent_id))
        call.start = self._tree.now
        call.has_run = True
        call.is_inferred = False
        call.set_guessed(is_guess)
        if self._tree.keeps_text:
            call.arguments = mapping(raw, "data").get("input")
        return call

    def _first_waiting_call(self, tool: str, subagent_id: str) -> ToolCallDraft | None:
        for call in self._calls.by_id.values():
            if call.subject == tool and call.subagent_id == subagent_id and _awaits_execution(call):
                return call
        return None

    def _end(self, draft: SpanDraft, data: Record, *, failed: bool) -> None:
        outcome = Outcome.ERROR if failed else Outcome.OK
        output = mapping(data, "output")
        if failed:
            draft.error = error_text(data)
            draft.may_be_interrupt = True
            self._undecided_failures.append(draft)
        if isinstance(draft, ToolCallDraft):
            self._confirm_id(draft, identifier(data, "tool_call_id") or identifier(output, "tool_call_id"))
            if failed or output.get("status") == "error":
                outcome = Outcome.ERROR
                draft.error_type = TOOL_ERROR
            if self._tree.keeps_text:
                draft.result = output.get("content", data.get("output"))
        elif isinstance(draft, _GraphModelCall) and not failed:
            self._read_model_output(draft, output)
        if draft.kind is Kind.STEP:
            self._steps.finish_step(draft, outcome)
        else:
            self._tree.finish(draft, outcome)

    def _confirm_id(self, call: ToolCallDraft, true_id: str) -> None:
        """Give an execution the id that its end names. If its start was paired with another call, swap the two."""
        calls = self._calls
        if not true_id:
            calls.ran_without_id = None if call.key else call
            return
        call.set_guessed(False)
        guessed_id = call.key
        if true_id == guessed_id:
            return
        other = calls.by_id.get(true_id)
        if other is None or not other.is_open:
            if not guessed_id:
                calls.set_id(call, true_id)
                return
            # The call that it was taken for has yet to run, and needs a draft again.
            other = calls.open("", call.subject, call.subagent_id)
        calls.set_id(call, true_id)
        calls.set_id(other, guessed_id)
        # The arguments were written under an id, so they go with it.
        guessed_stream = call.argument_stream
        call.argument_stream = other.argument_stream
        other.argument_stream = guessed_stream
        if not (guessed_id or other.has_run or other.has_children):
            other.is_discarded = True  # Both drafts stood for the same call.
            self._tree.finish(other)

    def _read_model_output(self, call: _GraphModelCall, output: Record) -> None:
        metadata = mapping(output, "response_metadata")
        answer = text_of(output.get("content"))
        model = text(metadata, "model_name", "model")
        finish_reason = label(metadata, "finish_reason", "stop_reason")
        message_id = identifier(output, "id")
        call.subject = call.subject or model
        call.output_characters = len(answer)
        call.set_attributes(
            {
                names.RESPONSE_MODEL: model,
                names.FINISH_REASONS: [finish_reason] if finish_reason else [],
                names.RESPONSE_ID: message_id,
            }
        )
        usage = read_langchain_usage(mapping(output, "usage_metadata"))
        if usage is not None:
            provider = str(call.attributes.get(names.PROVIDER, ""))
            self._tokens.add_model_call(call.attributes, usage, model or call.subject, provider)
            is_only_text = type(output.get("content")) is str and not output.get("tool_calls")
            if is_only_text:
                call.stated_tokens = max(usage.output - usage.reasoning, 0)
        self.written_message_ids[message_id] = True
        self.has_model_calls = True
        if self._tree.keeps_text:
            call.summary = answer
        if self._tree.keeps_content:
            message = _convert_message(output | {"type": "ai"}, finish_reason or "stop")
            call.content = (call.content or {}) | {names.OUTPUT_MESSAGES: [message]}


def _awaits_execution(call: ToolCallDraft) -> bool:
    return call.is_open and not call.has_run


def _was_handled(failure: SpanDraft) -> bool:
    """Tell whether the outermost span around a failure ended without it, so that it cannot have stopped the run."""
    outermost = failure
    while outermost.parent is not None:
        outermost = outermost.parent
    return not (outermost.is_open or outermost.may_be_interrupt)


def _input_messages(raw: Record) -> list[dict[str, Any]]:
    """Return the prompt of a model call. LangChain gives it as a list of lists of messages."""
    messages = []
    for batch in sequence(mapping(mapping(raw, "data"), "input"), "messages"):
        messages += [_convert_message(message) for message in camel_objects(batch)]
    return messages


def _convert_message(message: Record, finish_reason: str = "") -> dict[str, Any]:
    """Give a LangChain message the shape of OpenTelemetry's GenAI conventions."""
    role = text(message, "type", "role")
    body = text_of(message.get("content"))
    parts: list[dict[str, Any]] = []
    if role == "tool":
        call_id = identifier(message, "toolCallId")
        parts.append({"type": "tool_call_response", "id": call_id, "response": parse_if_json(body)})
    elif body:
        parts.append(text_part(body))
    for call in camel_objects(message.get("toolCalls", message.get("tool_calls"))):
        parts.append(tool_call_part(call.get("id"), call.get("name"), call.get("args")))
    return content.message(_ROLES.get(role, role), parts, finish_reason)
