"""This module takes apart the names that clouds and gateways give to a model.

These are all `claude-sonnet-4-5`:

    claude-sonnet-4-5-20250929                      Anthropic
    claude-sonnet-4-5[1m]                           Claude Code, with the large context window
    us.anthropic.claude-sonnet-4-5-20250929-v1:0    Bedrock, also at the end of an ARN
    claude-sonnet-4-5@20250929                      Vertex
    anthropic/claude-sonnet-4.5                     OpenRouter
    vertex_ai/claude-sonnet-4-5                     LiteLLM, which puts a provider before that provider's own name
"""

import re
from functools import lru_cache
from typing import NamedTuple

BEDROCK = "aws.bedrock"
VERTEX = "gcp.vertex_ai"
OPENROUTER = "openrouter"

_PROVIDERS_BY_PREFIX = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": BEDROCK,
    "bedrock_converse": BEDROCK,
    "openrouter": OPENROUTER,
    "vertex_ai": VERTEX,
}
_BEDROCK_ID = re.compile(r"(?:(?P<region>[a-z-]+)\.)?anthropic\.(?P<model>.+?)(?:-v\d+)?(?::\d+)?")
_SNAPSHOT = re.compile(r"(?:-v\d+)?@\w+$|-\d{8}$|-\d{4}-\d\d-\d\d$|-latest$")
_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(?P<major>\d{1,2})(?:[-.](?P<minor>\d{1,2}))?(?:-(?:haiku|sonnet|opus))?")
_FIRST_WITH_REGIONAL_PREMIUM = (4, 5)  # Bedrock charges the same everywhere for older models.
_NAMES_REMEMBERED = 256  # A history has a few dozen.


class ModelName(NamedTuple):
    """This is what the name of a model says."""

    plain: str  # This is the maker's name for the model, in lower case and without a date.
    at_provider: str  # This is the name without the prefixes that say which provider a gateway is to ask.
    provider: str  # This is empty unless the name shows it.
    is_claude: bool
    is_regional: bool  # The endpoint charges the regional premium.


@lru_cache(maxsize=_NAMES_REMEMBERED)
def parse_model_name(name: str) -> ModelName:
    """Take a name apart. One that has no known form stays as it is."""
    at_provider = name.lower().removesuffix("[1m]").removeprefix("litellm_proxy/")
    prefix, slash, rest = at_provider.partition("/")
    provider = ""
    if slash and prefix in _PROVIDERS_BY_PREFIX:
        provider = _PROVIDERS_BY_PREFIX[prefix]
        at_provider = rest

    plain = at_provider.rpartition("/")[2]
    bedrock_id = _BEDROCK_ID.fullmatch(plain)
    if bedrock_id or (prefix.startswith("arn:") and ":bedrock:" in prefix):
        provider = BEDROCK
    elif "@" in plain and plain.startswith("claude-"):
        provider = VERTEX
    plain = _SNAPSHOT.sub("", bedrock_id["model"] if bedrock_id else plain)

    claude = _CLAUDE.fullmatch(plain)
    if claude is None:
        return ModelName(plain, at_provider, provider, is_claude=False, is_regional=False)
    version = (int(claude["major"]), int(claude["minor"] or 0))
    is_pinned = bedrock_id is not None and bedrock_id["region"] != "global"
    is_regional = is_pinned and version >= _FIRST_WITH_REGIONAL_PREMIUM
    plain = plain.replace(".", "-").removesuffix("-0")
    return ModelName(plain, at_provider, provider, is_claude=True, is_regional=is_regional)


def billed_name(request_model: str, response_model: str) -> str:
    """Choose the name that decides the price of a call.

    That is the model which answered. But a cloud answers under the maker's name, and only the request shows the region.
    """
    if request_model == response_model or not response_model:
        return request_model
    requested = parse_model_name(request_model)
    if requested.provider and requested.plain == parse_model_name(response_model).plain:
        return request_model
    return response_model
