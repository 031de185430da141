"""This module reads the GenAI conventions and OpenInference, with the older names that libraries still write."""

from collections.abc import Mapping
from typing import Any

from otel_bridge.assembly.fields import count, number, text
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Kind
from otel_bridge.model.usage import Usage, with_cache_in_input

Fields = Mapping[str, Any]

_OPENINFERENCE_KIND = "openinference.span.kind"
_OPENINFERENCE_KINDS = {"LLM": Kind.MODEL, "EMBEDDING": Kind.MODEL, "TOOL": Kind.TOOL, "AGENT": Kind.AGENT}
_OPERATIONS = {
    "chat": Kind.MODEL,
    "text_completion": Kind.MODEL,
    "generate_content": Kind.MODEL,
    "embeddings": Kind.MODEL,
    "execute_tool": Kind.TOOL,
    "invoke_agent": Kind.AGENT,
    "invoke_workflow": Kind.AGENT,
}
_OPENLLMETRY_KINDS = {"workflow": Kind.AGENT, "agent": Kind.AGENT, "task": Kind.STEP, "tool": Kind.TOOL}

# Each of our names is followed by those under which other tracers write the same.
_LABELS_OF_KIND: dict[Kind, list[tuple[str, ...]]] = {
    Kind.MODEL: [
        (names.PROVIDER, "llm.provider", "gen_ai.system", "llm.system"),
        (names.REQUEST_MODEL, "llm.model_name", "embedding.model_name"),
    ],
    Kind.TOOL: [
        (names.TOOL_NAME, "tool.name", "traceloop.entity.name"),
        (names.TOOL_CALL_ID, "tool.id", "tool_call.id"),
    ],
    Kind.AGENT: [(names.AGENT_NAME, "gen_ai.workflow.name", "agent.name", "agent_name", "traceloop.entity.name")],
}
_INPUT = (names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = (names.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ = (
    names.CACHE_READ_TOKENS,
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    names.CACHE_CREATION_TOKENS,
    names.CACHE_WRITE_TOKENS,
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_REASONING = (
    names.REASONING_TOKENS,
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)
_CACHE_WRITE_1H = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
_MARKS_OF_A_MODEL_CALL = frozenset({*_INPUT, *_OUTPUT, names.RESPONSE_MODEL, "gen_ai.system", "llm.request.type"})
_COST = ("gen_ai.usage.cost", "operation.cost", "llm.cost.total")


def kind_of(attributes: Fields) -> Kind:
    """Return what work a span stands for. One that follows none of the conventions has the kind `other`."""
    if stated := text(attributes, _OPENINFERENCE_KIND):
        return _OPENINFERENCE_KINDS.get(stated.upper(), Kind.STEP)

    operation = text(attributes, names.OPERATION)
    if kind := _OPERATIONS.get(operation) or _OPENLLMETRY_KINDS.get(text(attributes, "traceloop.span.kind")):
        return kind
    if operation:
        return Kind.STEP

    # Older instrumentations name no operation.
    if names.TOOL_NAME in attributes:
        return Kind.TOOL
    # Counting tokens names a model too, but gets no answer from it.
    if names.REQUEST_MODEL in attributes and not _MARKS_OF_A_MODEL_CALL.isdisjoint(attributes):
        return Kind.MODEL
    return Kind.AGENT if "agent_name" in attributes and "model_name" in attributes else Kind.OTHER


def labels_of(attributes: Fields, kind: Kind) -> Attributes:
    """Return the model, tool or agent of a span, and its session, under our names."""
    labels: Attributes = {}
    for spellings in _LABELS_OF_KIND.get(kind, ()):
        if value := text(attributes, *spellings):
            labels[spellings[0]] = value
    if session := text(attributes, names.SESSION_ID, names.CONVERSATION_ID):
        labels[names.SESSION_ID] = session
    return labels


def usage_of(attributes: Fields) -> Usage | None:
    """Return the tokens that a span states, if it states any."""
    if all(number(attributes, name) is None for name in _INPUT + _OUTPUT):
        return None

    usage = Usage(
        input=_first_count(attributes, _INPUT),
        output=_first_count(attributes, _OUTPUT),
        cache_read=_first_count(attributes, _CACHE_READ),
        cache_write=_first_count(attributes, _CACHE_WRITE),
        reasoning=_first_count(attributes, _REASONING),
    )
    usage.cache_write_1h = min(count(attributes, _CACHE_WRITE_1H), usage.cache_write)
    lacks_output = all(number(attributes, name) is None for name in _OUTPUT) and not _is_embedding(attributes)
    usage.output_is_lower_bound = lacks_output or names.OUTPUT_IS_LOWER_BOUND in attributes
    return with_cache_in_input(usage)


def stated_cost(attributes: Fields) -> float | None:
    """Return the cost in USD that the tracer worked out, if it did."""
    costs = (number(attributes, name) for name in _COST)
    return next((cost for cost in costs if cost is not None), None)


def _first_count(attributes: Fields, spellings: tuple[str, ...]) -> int:
    return next((count(attributes, name) for name in spellings if number(attributes, name) is not None), 0)


def _is_embedding(attributes: Fields) -> bool:
    operation = text(attributes, _OPENINFERENCE_KIND, names.OPERATION, "llm.request.type")
    return operation.lower().startswith("embedding")
