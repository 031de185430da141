"""This module tells who served a call to Claude, since the Messages API is the same at every provider."""

from otel_bridge.model.prices.model_names import BEDROCK, OPENROUTER, VERTEX, parse_model_name
from otel_bridge.sources.claude_common import PROVIDER

_BY_ID_PREFIX = {"msg_bdrk_": BEDROCK, "msg_vrtx_": VERTEX, "gen-": OPENROUTER}
_ID_PREFIXES = tuple(_BY_ID_PREFIX)


def provider_of(response_id: str, request_model: str, response_model: str) -> str:
    """Return the provider that the id of a response or a name of its model shows, or else Anthropic."""
    if response_id.startswith(_ID_PREFIXES):
        return next(provider for prefix, provider in _BY_ID_PREFIX.items() if response_id.startswith(prefix))
    return parse_model_name(response_model).provider or parse_model_name(request_model).provider or PROVIDER
