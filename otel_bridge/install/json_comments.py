"""Some agents allow `//` and `/* */` comments in their JSON. This keeps each comment in its place through an edit."""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from typing import Any

from otel_bridge.install.json_edit import rewrite

_STRING = r'"(?:[^"\\]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(?P<comment>\s*+(?://[^\n]*|/\*.*?\*/))", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|[\w.+-]+|\S")
_AT_END_OF_LINE = re.compile(r"[ \t]*(?:\n|\Z)")


def blank_comments(text: str) -> str:
    """Replace the comments by spaces, so that an error in the rest has the same line and column."""
    return _STRING_OR_COMMENT.sub(lambda match: re.sub(r"\S", " ", match[0]) if match["comment"] else match[0], text)


def rewrite_with_comments(text: str, value: Any) -> str:
    """Do what `rewrite` does. Each comment stays after the token that it followed, or the last before that is left."""
    plain = _STRING_OR_COMMENT.sub(lambda match: "" if match["comment"] else match[0], text)
    new_text = rewrite(plain, value)
    if plain == text:
        return new_text

    new_tokens = list(_TOKEN.finditer(new_text))
    counterparts = _counterparts(_TOKEN.findall(plain), [token[0] for token in new_tokens])

    comments_at: dict[int, str] = defaultdict(str)
    for tokens_before, comment in _comments_of(text):
        index = next((counterparts[old] for old in reversed(range(tokens_before)) if old in counterparts), None)
        if index is None:
            comments_at[0] += comment
            continue
        # A member that was the last has got a comma, which belongs on its line.
        next_index = index + 1
        if (
            next_index < len(new_tokens)
            and new_tokens[next_index][0] == ","
            and next_index not in counterparts.values()
        ):
            index = next_index
        comments_at[new_tokens[index].end()] += comment

    for position, comments in sorted(comments_at.items(), reverse=True):
        would_hide_code = not comments.endswith("*/") and not _AT_END_OF_LINE.match(new_text, position)
        new_text = new_text[:position] + comments + ("\n" if would_hide_code else "") + new_text[position:]
    return new_text


def _comments_of(text: str) -> list[tuple[int, str]]:
    """Return each comment, with the space before it, and the number of tokens that come before it."""
    comments = []
    blanked = blank_comments(text)
    for match in _STRING_OR_COMMENT.finditer(text):
        if match["comment"]:
            comments.append((len(_TOKEN.findall(blanked, 0, match.start())), match[0]))
    return comments


def _counterparts(old: list[str], new: list[str]) -> dict[int, int]:
    """Map the index of each old token that is still there to its new index."""
    pairs = {}
    old_index = 0
    new_index = 0
    for old_start, new_start, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        taken = max(0, old_index - old_start, new_index - new_start)
        if taken >= size:
            continue
        # A diff can pair a member's closing brackets with those of one that was added after it. So each block is
        # followed for as long as it goes.
        old_index = old_start + taken
        new_index = new_start + taken
        while old_index < len(old) and new_index < len(new) and old[old_index] == new[new_index]:
            pairs[old_index] = new_index
            old_index += 1
            new_index += 1
    if old:
        pairs[len(old) - 1] = len(new) - 1
    return pairs
