"""Reads Agno's own events, which its adapter passes on as RAW. They show model calls, tokens and failed tools."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import count, identifier, label, mapping, number, text
from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.model.times import SECOND
from otel_bridge.model.usage import Usage
from otel_bridge.sources.ag_ui.assembly.calls import ToolCallTracker
from otel_bridge.sources.ag_ui.assembly.steps import StepTracker
from otel_bridge.sources.ag_ui.assembly.tokens import TokenTracker
from otel_bridge.sources.ag_ui.assembly.tree import RunTree, SpanDraft

SOURCE = "agno"  # This is the `source` of its RAW events.
# These are the conventions' names for the providers that Agno names in another way.
_PROVIDERS = {
    "awsbedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "vertexai": "gcp.vertex_ai",
}
# Agno passes each API's counts on as they come. These APIs count the cache apart from the input.
_CACHE_IS_APART = ("anthropic", "awsbedrock", "azurefoundry", "vertexai")
_REASONING_IS_APART = ("google",)


class AgnoTracker:
    """Makes model calls from RAW events, and marks the tool calls that failed."""

    def __init__(self, tree: RunTree, steps: StepTracker, calls: ToolCallTracker, tokens: TokenTracker) -> None:
        self.is_the_server = False
        self._tree = tree
        self._steps = steps
        self._calls = calls
        self._tokens = tokens
        # Each member of a team has a run id of its own, and makes one request at a time.
        self._model_calls_by_run: dict[str, SpanDraft] = {}

    def find_model_call(self) -> SpanDraft | None:
        """Return the model call that is writing now. A message names no run, so among several it is not known."""
        if len(self._model_calls_by_run) != 1:
            return None
        (call,) = self._model_calls_by_run.values()
        return call if call.is_open else None

    def on_raw(self, event: Record) -> None:
        self.is_the_server = True
        self._calls.are_ends_delayed = True
        raw = mapping(event, "event")
        name = text(raw, "event").removeprefix("Team")
        if name == "ModelRequestStarted":
            self._start_model_call(raw)
        elif name == "ModelRequestCompleted":
            self._complete_model_call(raw)
        elif name == "ToolCallError":
            self._fail_tool_call(raw)

    def fail_model_calls(self, error_type: str, message: str) -> None:
        """Give the run's error to the request that was under way. No event of its own says that a request failed."""
        call = self.find_model_call()
        if call is not None:
            call.error_type = error_type
            call.error = message
            self._tree.finish(call, Outcome.ERROR)

    def _start_model_call(self, raw: Record) -> None:
        run_id = identifier(raw, "run_id")
        if abandoned := self._model_calls_by_run.get(run_id):
            self._tree.finish(abandoned, Outcome.UNFINISHED)
        self._model_calls_by_run[run_id] = self._open_model_call(raw)

    def _open_model_call(self, raw: Record) -> SpanDraft:
        model = text(raw, "model")
        provider = _provider_of(raw)
        call = SpanDraft(Kind.MODEL, model, "", has_own_numbering=True)
        call.set_attributes({names.REQUEST_MODEL: model, names.PROVIDER: _PROVIDERS.get(provider, provider)})
        self._steps.assign_parent(call)
        return self._tree.open(call)

    def _complete_model_call(self, raw: Record) -> None:
        call = self._model_calls_by_run.pop(identifier(raw, "run_id"), None)
        if call is None or not call.is_open:
            call = self._open_model_call(raw)
            call.start = call.start.as_unknown()
        if seconds := number(raw, "time_to_first_token"):
            call.attributes[names.TIME_TO_FIRST_CHUNK] = seconds
        if usage := _read_usage(raw):
            provider = str(call.attributes.get(names.PROVIDER, ""))
            self._tokens.add_model_call(call.attributes, usage, call.subject, provider)
        self._tree.finish(call)

    def _fail_tool_call(self, raw: Record) -> None:
        """Fail a call. Its ordinary result has come just before, unless it has none."""
        tool = mapping(raw, "tool")
        call = self._calls.by_id.get(identifier(tool, "tool_call_id"))
        if call is None:
            return
        failure = {"isError": True, "error": text(raw, "error") or text(tool, "result")}
        if call.has_result:
            self._calls.note_failure(call, failure)
        else:
            self._calls.set_result(call, failure)
        seconds = number(mapping(tool, "metrics"), "duration")
        if seconds is not None and self._tree.has_precise_times:
            call.set_execution_time(round(seconds * SECOND))


def _provider_of(raw: Record) -> str:
    return label(raw, "model_provider").lower()


def _read_usage(raw: Record) -> Usage | None:
    """Read the counts of a request. Agno writes zeros where the API has given none."""
    usage = Usage(
        input=count(raw, "input_tokens"),
        output=count(raw, "output_tokens"),
        cache_read=count(raw, "cache_read_tokens"),
        cache_write=count(raw, "cache_write_tokens"),
        reasoning=count(raw, "reasoning_tokens"),
    )
    provider = _provider_of(raw)
    if provider in _CACHE_IS_APART:
        usage.input += usage.cache_read + usage.cache_write
    if provider in _REASONING_IS_APART:
        usage.output += usage.reasoning
    return usage if usage.input or usage.output else None
