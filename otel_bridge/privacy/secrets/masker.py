"""This module collects the places of all secrets in a text, and replaces them."""

import re
import string
from collections.abc import Iterable, Sequence

from otel_bridge.privacy.secrets.assignments import find_assignments
from otel_bridge.privacy.secrets.clients import find_client_passwords
from otel_bridge.privacy.secrets.phrases import find_phrases
from otel_bridge.privacy.secrets.tokens import find_tokens
from otel_bridge.privacy.secrets.values import MASK, Place, holds_a_secret

_is_one_word = re.compile(r"[\w.-]*").fullmatch
_WORD_BYTES = (string.ascii_lowercase + string.digits).encode()
_OTHERS_TO_SPACES = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256))


class Masker:
    """A masker replaces the secrets that it knows, and whatever matches the user's own patterns."""

    def __init__(self, extra_patterns: Iterable[str] = ()) -> None:
        self._extra = [re.compile(pattern) for pattern in extra_patterns]

    def mask(self, text: str) -> str:
        """Return the text with each secret replaced. Quotes stay, so that code and JSON keep their form."""
        places = list(find_tokens(text))
        for pattern in self._extra:
            places += [match.span() for match in pattern.finditer(text)]
        # Most labels are one word, such as an id, which leaves no room for a name and a value.
        if not _is_one_word(text):
            # Only this letter has a longer lower case, which would shift all places after it.
            lowered = text.replace("İ", "I").lower()
            words = _words_in(lowered)
            places += find_assignments(text, lowered)
            places += find_client_passwords(text, words)
            places += find_phrases(text, words)
        return _replace(text, places) if places else text


def mask_arguments(items: Sequence[object]) -> Sequence[object]:
    """Mask the items of a list that an item before them shows to be secrets, as in `["--password", "VALUE"]`.

    The list may be a command line, or a name and its value. Each item must still be masked as a text.
    """
    if len(items) < 2 or not all(isinstance(item, str) for item in items):
        return items
    arguments = [str(item) for item in items]
    masked = list(arguments)
    for index, name in enumerate(arguments[:-1]):
        is_flag = name.startswith("-") and "=" not in name and not arguments[index + 1].startswith("-")
        is_header = len(arguments) == 2 and _is_one_word(name) and not (name.isalpha() and name.islower())
        if (is_flag or is_header) and holds_a_secret(name, arguments[index + 1]):
            masked[index + 1] = MASK
    if any(argument.startswith("-") for argument in arguments):
        for index in _client_passwords(arguments):
            masked[index] = MASK
    return masked


def _client_passwords(arguments: list[str]) -> set[int]:
    """Return the indexes of the arguments that hold a known program's password."""
    line = " ".join("_".join(argument.split()) for argument in arguments)
    indexes = set()
    index = 0
    position = 0
    for start, _ in sorted(find_client_passwords(line, _words_in(line.lower()))):
        index += line.count(" ", position, start)
        position = start
        indexes.add(index)
    return indexes


def _words_in(lowered: str) -> set[str]:
    """Return the words of a text. One pass for these is much quicker than a search for each cue."""
    return set(lowered.encode("ascii", "replace").translate(_OTHERS_TO_SPACES).decode().split())


def _replace(text: str, places: list[Place]) -> str:
    """Put one mask in the place of each group of secrets that overlap."""
    parts: list[str] = []
    position = 0
    for start, end in sorted(places):
        if start >= position and end > start:
            parts += (text[position:start], MASK)
            position = end
        elif start < position:
            position = max(position, end)
    parts.append(text[position:])
    return "".join(parts)
