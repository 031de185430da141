"""These attributes of other tracers are known to hold no text of users. Any other may hold a prompt."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from otel_bridge.model import names
from otel_bridge.privacy.content_names import content_among
from otel_bridge.privacy.secrets import holds_a_secret

# These are what we add to a span of another tracer, so a file that we wrote has them.
_OWN_LABELS = (names.KIND, names.OUTCOME, names.TIMING, names.TRACER, names.SPAN_KIND, names.COST_SOURCE)
_GEN_AI_LABELS = (
    names.OPERATION,
    names.PROVIDER,
    names.REQUEST_MODEL,
    names.RESPONSE_MODEL,
    names.RESPONSE_ID,
    names.FINISH_REASONS,
    names.AGENT_NAME,
    names.TOOL_NAME,
    names.TOOL_CALL_ID,
    names.SKILL_NAME,
    names.CONVERSATION_ID,
    names.MCP_METHOD,
    "gen_ai.system",
    "gen_ai.agent.id",
    "gen_ai.agent.version",
    "gen_ai.agent.call.id",
    "gen_ai.data_source.id",
    "gen_ai.output.type",
    "gen_ai.prompt.name",
    "gen_ai.request.reasoning.level",
    "gen_ai.tool.type",
    "gen_ai.workflow.name",
    "mcp.protocol.version",
    "mcp.session.id",
    "openai.request.service_tier",
    "openai.response.service_tier",
    "anthropic.message.stop_reason",
    "anthropic.request.id",
    "anthropic.request.service_tier",
    "anthropic.response.service_tier",
)
_OPENINFERENCE_LABELS = (
    "openinference.span.kind",
    "llm.model_name",
    "llm.provider",
    "llm.system",
    "llm.finish_reason",
    "embedding.model_name",
    "reranker.model_name",
    "agent.name",
    "tool.name",
    "tool.id",
    "tool_call.id",
    "input.mime_type",
    "output.mime_type",
)
# These are Pydantic AI's and OpenLLMetry's.
_LIBRARY_LABELS = (
    "agent_name",
    "model_name",
    "pydantic_ai.tool.retry.cause",
    "llm.request.type",
    "traceloop.span.kind",
    "traceloop.entity.name",
    "traceloop.workflow.name",
)
# A route and an operation are written by a programmer. A URL, a path or a statement may hold whatever a user typed.
_GENERAL_LABELS = (
    names.SESSION_ID,
    names.ERROR_TYPE,
    names.EXCEPTION_TYPE,
    names.CODE_FUNCTION,
    "code.function",
    "code.namespace",
    "exception.escaped",
    "http.method",
    "http.request.method",
    "http.route",
    "http.scheme",
    "url.scheme",
    "url.template",
    "server.address",
    "net.peer.name",
    "peer.service",
    "network.protocol.name",
    "network.protocol.version",
    "network.transport",
    "db.system",
    "db.system.name",
    "db.name",
    "db.namespace",
    "db.collection.name",
    "db.operation",
    "db.operation.name",
    "db.response.status_code",
    "rpc.system",
    "rpc.service",
    "rpc.method",
    "messaging.system",
    "messaging.operation.name",
    "messaging.operation.type",
)
_LABELS = frozenset(_OWN_LABELS + _GEN_AI_LABELS + _OPENINFERENCE_LABELS + _LIBRARY_LABELS + _GENERAL_LABELS)
_MAX_CACHED_NAMES = 4096


def labels_among(attributes: Mapping[str, Any], event_name: str = "") -> set[str]:
    """Return the names of the attributes that hold no text: known labels, and numbers that are no content.

    For the attributes of an event, pass its name too.
    """
    labels = set()
    for name, value in attributes.items():
        is_number = isinstance(value, int | float) and is_plain_name(name)
        if name in _LABELS or (is_number and not holds_a_secret(name, str(value))):
            labels.add(name)
    return labels - content_among(attributes, event_name)


@lru_cache(maxsize=_MAX_CACHED_NAMES)
def is_plain_name(name: str) -> bool:
    """Tell whether this is a name that a programmer chose. Log bridges put whole messages in the place of names."""
    return re.fullmatch(r"[\w.:-]{1,100}", name, re.ASCII) is not None
