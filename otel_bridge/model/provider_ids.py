"""This module tells the ids that a model's provider makes unique from those that can repeat.

Anthropic and OpenAI give each response and tool call a random id. Other servers and gateways number their calls anew
in each response (`call_0`, `Bash:0`), or give every response the same id. A span id may be derived from a unique id
alone. For any other, a source mixes in something that tells this use of the id from the rest, and that a fork copies.

Span ids depend on this rule, so a change to it sends parts of users' histories again.
"""

import re

_NOT_PADDED = r"(?!0000)"  # A counter can be padded with zeros to the length of a random id.
_PREFIXED_TOKEN = rf"(?:toolu|msg|call|tooluse|chatcmpl)[_-]{_NOT_PADDED}[A-Za-z0-9]{{8,}}"
# This is the commonest case of a random word, which is quicker to match than to search for.
_BEGINS_WITH_HEX = rf"(?:[a-z]++[_-])?{_NOT_PADDED}[0-9a-f]{{8}}[^:]*+"
_USUAL_UNIQUE_ID = re.compile(f"{_BEGINS_WITH_HEX}|{_PREFIXED_TOKEN}")
_RANDOM_WORD = re.compile(
    rf"""
    (?<![A-Za-z0-9]) {_NOT_PADDED} (?=[A-Za-z0-9]{{8}})
    (?: [0-9a-f]{{8}}                             # It is hex, as in a UUID.
      | [A-Za-z]* [0-9]+ [A-Za-z]+ [0-9]          # Letters and digits alternate, as they do in no name.
      | (?=[A-Za-z0-9]{{16}}) [A-Za-z]* [0-9]+ [A-Za-z]  # It is long, and has a digit within.
    )
    """,
    re.VERBOSE,
)
_NAME_AND_NUMBER = re.compile(r":[0-9]+$")  # The name of an MCP tool can itself hold a UUID.


def can_repeat(provider_id: str) -> bool:
    """Say whether other calls or responses may have this id too, because it has no random part."""
    if _USUAL_UNIQUE_ID.fullmatch(provider_id):
        return False
    return not _RANDOM_WORD.search(provider_id) or bool(_NAME_AND_NUMBER.search(provider_id))
