"""These attributes hold users' text. Code that reads exported spans uses them to tell that text from labels."""

import re
from collections.abc import Collection
from functools import lru_cache

from otel_bridge.model import names

# These are the names that a source may put into `Span.content`, and those that the SDK adds for an exception.
_OWN_CONTENT = (
    names.INPUT_MESSAGES,
    names.OUTPUT_MESSAGES,
    names.TOOL_ARGUMENTS,
    names.TOOL_RESULT,
    names.ARGUMENTS,
    names.RESULT,
    names.INPUTS,
    names.EXCEPTION_MESSAGE,
    names.EXCEPTION_STACKTRACE,
)
_GEN_AI_CONTENT = (
    "gen_ai.system_instructions",
    "gen_ai.tool.definitions",
    "gen_ai.tool.description",
    "gen_ai.agent.description",
    "gen_ai.retrieval.query.text",
    "gen_ai.retrieval.documents",
    "gen_ai.memory.query.text",
    "gen_ai.memory.records",
    "gen_ai.prompt.variable",
    "gen_ai.evaluation.explanation",
    "gen_ai.event.content",
)
_OPENINFERENCE_CONTENT = (
    "input.value",
    "input.images",
    "output.value",
    "output.images",
    "llm.input_messages",
    "llm.output_messages",
    "llm.prompts",
    "llm.choices",
    "llm.function_call",
    "llm.invocation_parameters",
    "llm.prompt_template.template",
    "llm.prompt_template.variables",
    "llm.tools",
    "tool.description",
    "tool.parameters",
    "tool.json_schema",
    "tool_call.function.arguments",
    "embedding.embeddings",
    "embedding.text",
    "embedding.vector",
    "embedding.invocation_parameters",
    "retrieval.documents",
    "document.content",
    "document.metadata",
    "reranker.query",
    "reranker.input_documents",
    "reranker.output_documents",
)
# Pydantic AI and OpenLLMetry follow the GenAI conventions, and repeat the content under names of their own.
_LIBRARY_CONTENT = (
    "pydantic_ai.all_messages",
    "traceloop.entity.input",
    "traceloop.entity.output",
    "llm.request.functions",
)
# These names are so plain that they mean content only on a span that follows one of the conventions.
_CONTENT_OF_AI_SPANS = frozenset(
    {
        "metadata",
        "events",
        "final_result",
        "model_request_parameters",
        "tool_arguments",
        "tool_response",
        "all_messages_events",
    }
)
# The SDK's process detector and the Collector put a program's command line into its resource, with any prompt in it.
RESOURCE_TEXT = frozenset(
    {*_OWN_CONTENT, *_GEN_AI_CONTENT, names.SUMMARY, "process.command_args", "process.command_line"}
)

_LISTED = "|".join(map(re.escape, _OWN_CONTENT + _GEN_AI_CONTENT + _OPENINFERENCE_CONTENT + _LIBRARY_CONTENT))
# A list of objects is flattened into names such as `llm.input_messages.0.message.content`. The older `gen_ai.prompt`
# is such a list too, but `gen_ai.prompt.name` is a label.
_CONTENT_NAME = (
    rf"(?:{_LISTED})(?:\..*)?|gen_ai\.(?:prompt|completion)(?:\.\d.*)?|.*\.(?:annotation|evaluation)\.explanation"
)
_GEN_AI_PREFIX = "gen_ai."
_OPENINFERENCE_KIND = "openinference.span.kind"
# A long conversation gives each of its messages a few names.
_MAX_CACHED_NAMES = 4096


def follows_ai_conventions(attribute_names: Collection[str]) -> bool:
    """Tell whether a span with these attributes follows the GenAI or the OpenInference conventions."""
    return _OPENINFERENCE_KIND in attribute_names or any(name.startswith(_GEN_AI_PREFIX) for name in attribute_names)


def content_among(attribute_names: Collection[str], event_name: str = "") -> set[str]:
    """Return those of a span's attribute names that hold content. For the attributes of an event, pass its name too."""
    content = set(filter(_is_content, attribute_names))
    if event_name.startswith(_GEN_AI_PREFIX):
        # An event such as `gen_ai.user.message` has the fields of the message beside the conventions' attributes.
        content.update(name for name in attribute_names if not name.startswith(_GEN_AI_PREFIX))
    elif not _CONTENT_OF_AI_SPANS.isdisjoint(attribute_names) and follows_ai_conventions(attribute_names):
        content.update(_CONTENT_OF_AI_SPANS.intersection(attribute_names))
    return content


@lru_cache(maxsize=_MAX_CACHED_NAMES)
def _is_content(name: str) -> bool:
    return re.fullmatch(_CONTENT_NAME, name) is not None
