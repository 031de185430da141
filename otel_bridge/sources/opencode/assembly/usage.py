"""This module translates OpenCode's token counts and its names for providers."""

from otel_bridge.model.prices.model_names import BEDROCK, VERTEX
from otel_bridge.model.usage import Usage
from otel_bridge.sources.opencode.assembly.records import Tokens

# The other providers that the conventions list have the same name in OpenCode.
_PROVIDERS = {
    "amazon-bedrock": BEDROCK,
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "google-vertex": VERTEX,
    "google-vertex-anthropic": VERTEX,
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_FIRST_WITH_SEPARATE_REASONING = (1, 3, 16)
_PROVIDERS_WITH_SEPARATE_REASONING = ("google", "google-vertex")


def provider_name(provider_id: str) -> str:
    """Return the name that the conventions have for a provider."""
    return _PROVIDERS.get(provider_id) or provider_id or "unknown"


def usage_of(tokens: Tokens | None, provider_id: str, version: str) -> Usage | None:
    """Return the usage of a model call, or None if it has only the zeros that a message begins with."""
    if tokens is None:
        return None
    cache = tokens.cache
    input_tokens = cache.read + cache.write
    # Old versions subtracted the cached tokens also from counts that did not include them.
    if tokens.input > 0:
        input_tokens += tokens.input
    output_tokens = tokens.output
    if tokens.reasoning and _is_reasoning_separate(tokens, input_tokens, provider_id, version):
        output_tokens += tokens.reasoning
    if not input_tokens and not output_tokens:
        return None
    return Usage(input_tokens, output_tokens, cache.read, cache.write, reasoning=tokens.reasoning)


def _is_reasoning_separate(tokens: Tokens, input_tokens: int, provider_id: str, version: str) -> bool:
    """Say whether the output is without the reasoning. Old versions stored it however the provider counts it."""
    if tokens.total == input_tokens + tokens.output:
        return False
    if tokens.total == input_tokens + tokens.output + tokens.reasoning:
        return True
    if tokens.reasoning > tokens.output or provider_id in _PROVIDERS_WITH_SEPARATE_REASONING:
        return True
    numbers = tuple(int(word) for word in version.split(".") if word.isdecimal())
    return numbers >= _FIRST_WITH_SEPARATE_REASONING
