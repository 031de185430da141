"""This writes a changed JSON value back into its text, so that all that did not change stays as its owner typed it."""

import json
import re
from typing import Any, NamedTuple

_SPACE = re.compile(r"[ \t\r\n]*")
_FIRST_INDENT = re.compile(r"\n([ \t]+)\S")
_DEFAULT_INDENT = "  "
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """Holds one member of an object or an array, as it was typed."""

    lead: str  # the space before it
    key: str | None
    label: str  # the key and its colon
    text: str
    value: Any
    trail: str  # the space before its comma


class _Slot(NamedTuple):
    """Holds a new value, with the member whose place it takes, if there is one."""

    member: _Member | None
    key: str | None
    value: Any


def rewrite(text: str, value: Any) -> str:
    """Return `text`, which is valid JSON or blank, changed as little as possible so that it holds `value`."""
    body = text.strip()
    if not body:
        return _Editor(_DEFAULT_INDENT, escapes_non_ascii=False).dump(value, "") + "\n"
    old = json.loads(body)
    editor = _Editor(_indent_of(body, old), escapes_non_ascii=body.isascii() and "\\u" in body)
    before, _, after = text.partition(body)
    return before + editor.patch(body, old, value, "") + after


class _Editor:
    """Writes values in the style of one document.

    A `margin` is the space at the start of the value's line, or None where the value must stay on one line.
    """

    def __init__(self, indent: str, *, escapes_non_ascii: bool) -> None:
        self._indent = indent
        self._escapes_non_ascii = escapes_non_ascii

    def dump(self, value: Any, margin: str | None) -> str:
        if margin is None or not self._indent:
            return json.dumps(value, ensure_ascii=self._escapes_non_ascii)
        text = json.dumps(value, ensure_ascii=self._escapes_non_ascii, indent=self._indent)
        return text.replace("\n", f"\n{margin}")

    def patch(self, text: str, old: Any, new: Any, margin: str | None) -> str:
        """Return the text for `new`, keeping all that it can of `text`, which holds `old`."""
        if old == new:
            return text
        is_same_container = type(old) is type(new) and isinstance(new, dict | list)
        if not (is_same_container and old and new):
            return self.dump(new, margin)

        members, closing = _split(text)
        slots = _slots_of_object(members, new) if isinstance(new, dict) else _slots_of_array(members, new)
        parts = []
        for index, (member, key, value) in enumerate(slots):
            lead = members[0].lead if index == 0 else _later_lead(member, members)
            inner_margin = _margin_after(lead, text, margin)
            if member is None:
                label = "" if key is None else f"{self.dump(key, None)}: "
                parts.append(lead + label + self.dump(value, inner_margin))
            else:
                patched = self.patch(member.text, member.value, value, inner_margin)
                parts.append(lead + member.label + patched + member.trail)
        return text[0] + ",".join(parts) + closing


def _indent_of(body: str, value: Any) -> str:
    """Return one step of a document's indentation, or nothing if it is written on one line."""
    if match := _FIRST_INDENT.search(body):
        return match[1]
    if value and "\n" not in body:
        return ""
    return _DEFAULT_INDENT


def _later_lead(member: _Member | None, members: list[_Member]) -> str:
    """Return the space to put before a member that does not come first."""
    if member is not None and member is not members[0]:
        return member.lead
    if len(members) > 1 or "\n" in members[0].lead:
        return members[-1].lead
    return " "


def _margin_after(lead: str, container: str, container_margin: str | None) -> str | None:
    if "\n" in lead:
        return lead.rpartition("\n")[2]
    if "\n" in container:
        return container_margin
    return None


def _split(text: str) -> tuple[list[_Member], str]:
    """Split an object or array that is not empty into its members, and the text from the end of the last one."""
    members = []
    position = 1
    while True:
        start = _after_space(text, position)
        key = None
        value_start = start
        if text[0] == "{":
            key, key_end = _DECODER.raw_decode(text, start)
            colon = _after_space(text, key_end)
            value_start = _after_space(text, colon + 1)
        value, end = _DECODER.raw_decode(text, value_start)
        separator = _after_space(text, end)
        is_last = text[separator] != ","
        trail = "" if is_last else text[end:separator]
        members.append(_Member(text[position:start], key, text[start:value_start], text[value_start:end], value, trail))
        if is_last:
            return members, text[end:]
        position = separator + 1


def _slots_of_object(members: list[_Member], new: dict[str, Any]) -> list[_Slot]:
    """Keep the order of the keys that stay, and put new keys last."""
    last_by_key = {member.key: member for member in members}
    slots = []
    for member in members:
        if member.key is None or member.key not in new:
            continue
        # Of a repeated key only the last counts, so the others stay as they are.
        value = new[member.key] if last_by_key[member.key] is member else member.value
        slots.append(_Slot(member, member.key, value))
    for key, value in new.items():
        if key not in last_by_key:
            slots.append(_Slot(None, key, value))
    return slots


def _slots_of_array(members: list[_Member], new: list[Any]) -> list[_Slot]:
    """Give each value the member that equals it, and the values that have changed the members that are left."""
    unused = list(members)
    equals = [_take_equal(unused, value) for value in new]
    slots = []
    for member, value in zip(equals, new, strict=True):
        if member is None and unused:
            member = unused.pop(0)
        slots.append(_Slot(member, None, value))
    return slots


def _take_equal(members: list[_Member], value: Any) -> _Member | None:
    for index, member in enumerate(members):
        if member.value == value:
            return members.pop(index)
    return None


def _after_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
