"""Writes a changed JSON value back into its text, so that all that did not change stays as its owner typed it."""

import json
import re
from typing import Any, NamedTuple

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"\n([ \t]+)\S")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    lead: str  # the space before it
    key: str | None
    label: str  # the key and colon as typed
    text: str
    value: Any
    trail: str  # the space before its comma


def rewrite(text: str, value: Any) -> str:
    """`text` must be valid JSON, or blank."""
    body = text.strip()
    if not body:
        return _Editor("  ").dump(value, "") + "\n"
    indent = match[1] if (match := _INDENT.search(body)) else "" if json.loads(body) and "\n" not in body else "  "
    escapes = body.isascii() and "\\u" in body
    before, _, after = text.partition(body)
    return before + _Editor(indent, escapes).patch(body, json.loads(body), value, "") + after


class _Editor:
    def __init__(self, indent: str, escapes: bool = False) -> None:
        self._indent = indent
        self._escapes = escapes  # whatever is not ASCII

    def dump(self, value: Any, margin: str | None) -> str:
        """On one line if `margin` is None."""
        if margin is None or not self._indent:
            return json.dumps(value, ensure_ascii=self._escapes)
        return json.dumps(value, ensure_ascii=self._escapes, indent=self._indent).replace("\n", f"\n{margin}")

    def patch(self, text: str, old: Any, new: Any, margin: str | None) -> str:
        if old == new:
            return text
        if not (old and new and type(old) is type(new) and isinstance(new, dict | list)):
            return self.dump(new, margin)
        members, closing = _members(text)
        lead = members[-1].lead if len(members) > 1 or "\n" in members[0].lead else " "
        parts = []
        for index, (member, key, value) in enumerate(_paired(members, new)):
            space = members[0].lead if index == 0 else member.lead if member and member is not members[0] else lead
            inner = space.rpartition("\n")[2] if "\n" in space else margin if "\n" in text else None
            if member is not None:
                parts.append(space + member.label + self.patch(member.text, member.value, value, inner) + member.trail)
            else:
                label = "" if key is None else f"{self.dump(key, None)}: "
                parts.append(space + label + self.dump(value, inner))
        return text[0] + ",".join(parts) + closing


def _members(text: str) -> tuple[list[_Member], str]:
    """Of an object or array that has some; and the text from the end of the last."""
    members = []
    position = 1
    while True:
        start = key_end = _after_space(text, position)
        key = None
        if text[0] == "{":
            key, key_end = _DECODER.raw_decode(text, start)
            key_end = _after_space(text, _after_space(text, key_end) + 1)
        value, end = _DECODER.raw_decode(text, key_end)
        comma = _after_space(text, end)
        trail = text[end:comma] if text[comma] == "," else ""
        members.append(_Member(text[position:start], key, text[start:key_end], text[key_end:end], value, trail))
        if text[comma] != ",":
            return members, text[end:]
        position = comma + 1


def _paired(members: list[_Member], new: dict[str, Any] | list[Any]) -> list[tuple[_Member | None, str | None, Any]]:
    """Each new value, with the member that it takes the place of."""
    if isinstance(new, dict):
        last = {member.key: member for member in members}  # of a repeated key, the last counts
        kept = [
            (m, m.key, new[m.key] if last[m.key] is m else m.value)
            for m in members
            if m.key in new and m.key is not None
        ]
        return [*kept, *((None, key, value) for key, value in new.items() if key not in last)]
    unused = list(members)
    same = []
    for value in new:
        match = next((index for index, member in enumerate(unused) if member.value == value), None)
        same.append(None if match is None else unused.pop(match))
    return [
        (member or (unused.pop(0) if unused else None), None, value) for member, value in zip(same, new, strict=True)
    ]


def _after_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
