"""This edits a JSON file of command hooks, in the shape that several agents share.

    {"hooks": {"EVENT": [{"matcher": "...", "hooks": [{"type": "command", "command": "..."}]}]}}

Each event has a list of groups, and each group a list of hooks. Whatever has another shape is left as it is.
"""

import copy
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from otel_bridge.extension.live import FileEdit, HookCounts, HookFile
from otel_bridge.install.hook_lines import (
    Hook,
    HookStyle,
    can_be_wrapped,
    drop_name,
    is_fragile,
    is_ours,
    is_wrapped,
    keep_name,
    our_hook,
    unwrapped,
    words_of,
    wrapped,
)
from otel_bridge.install.json_comments import blank_comments, rewrite_with_comments
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.text_files import read_text_file

_STRING_OR_NON_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)')


class JsonHookFile(HookFile):
    """Holds a JSON file of hooks. `values` is all of its content, the agent's other settings included."""

    def __init__(self, path: Path, style: HookStyle) -> None:
        self.path = path
        self._style = style
        self._file = read_text_file(path)
        self._original = _parse(blank_comments(self._file.text) if style.allows_comments else self._file.text, path)
        self.values = copy.deepcopy(self._original)

    def count(self) -> HookCounts:
        hooks = self._hooks()
        return HookCounts(ours=sum(map(is_ours, hooks)), wrapped=sum(map(is_wrapped, hooks)))

    def commands(self) -> list[list[str]]:
        return [words_of(hook) for hook in self._hooks() if is_ours(hook)]

    def add(self, state: Path | None, *, wrap_existing: bool) -> None:
        """Add our hooks after the others. No hook changes its position, by which an agent may record its trust."""
        ours = our_hook(state, self._style)
        for hook in self._hooks():
            if is_ours(hook):
                hook["command"] = ours["command"]
            elif wrap_existing or is_wrapped(hook):
                hook.update(wrapped(hook, state, self._style))

        for hook in self._named_hooks():
            keep_name(hook, self._style)

        events = self.values.setdefault("hooks", {})
        for event in self._style.events:
            groups = events.setdefault(event, [])
            if not isinstance(groups, list):
                raise BridgeError(f"hooks.{event} in {self.path} must be a list, so the file was left as it is")
            if not any(map(is_ours, _hooks_in(groups))):
                groups.append({"hooks": [dict(ours)]})

    def remove(self) -> None:
        for hook in self._named_hooks():
            drop_name(hook, self._style)
        for hook in self._hooks():
            hook.update(unwrapped(hook))
        self.leave_out(self.events())

    def fragile_hooks(self) -> int:
        return sum(map(is_fragile, self._hooks()))

    def wrappable_hooks(self) -> int:
        return sum(can_be_wrapped(hook) and not is_wrapped(hook) for hook in self._hooks())

    def events(self) -> list[str]:
        by_event = self.values.get("hooks", {})
        return [event for event, groups in by_event.items() if any(map(is_ours, _hooks_in(groups)))]

    def leave_out(self, events: Sequence[str]) -> None:
        """Take our hooks off these events, and with them each group or event that held nothing else."""
        for event in self.events():
            if event not in events:
                continue
            by_event = self.values["hooks"]
            groups = by_event[event]
            for group in _objects(groups):
                _remove_ours(group, groups)
            if not groups:
                del by_event[event]
            if not by_event:
                del self.values["hooks"]

    def edits(self) -> list[FileEdit]:
        if self.values == self._original:
            return []
        text = rewrite_with_comments(self._file.text, self.values)
        try:
            content = self._file._replace(text=text).encoded()
        except UnicodeError:
            # A path of ours, or a string of the user's, has half a surrogate pair.
            escaped = "".join(char if char.isascii() else json.dumps(char).strip('"') for char in text)
            content = self._file._replace(text=escaped).encoded()
        return [FileEdit(self.path, content)]

    def _named_hooks(self) -> list[Hook]:
        hooks = []
        for event in self._style.naming_events:
            hooks += _hooks_in(self.values.get("hooks", {}).get(event))
        return hooks

    def _hooks(self) -> list[Hook]:
        hooks = []
        for groups in self.values.get("hooks", {}).values():
            hooks += _hooks_in(groups)
        return hooks


def _remove_ours(group: dict[str, Any], groups: list[Any]) -> None:
    for hook in _objects(group.get("hooks")):
        if is_ours(hook):
            group["hooks"].remove(hook)
            if not group["hooks"]:
                groups[:] = [other for other in groups if other is not group]


def _hooks_in(groups: object) -> list[Hook]:
    hooks = []
    for group in _objects(groups):
        hooks += _objects(group.get("hooks"))
    return hooks


def _objects(items: object) -> list[dict[str, Any]]:
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict)]


def _parse(text: str, path: Path) -> dict[str, Any]:
    if not text.strip():
        return {}
    try:
        values = json.loads(text)
        for match in _STRING_OR_NON_NUMBER.finditer(text):
            if match[1]:  # Python reads these, and the agents do not
                raise json.JSONDecodeError(f"{match[1]} is no number", text, match.start())
    except json.JSONDecodeError as error:
        hint = " (JSON has no comments)" if text.startswith(("/", "#"), error.pos) else ""
        location = f"line {error.lineno}, column {error.colno}"
        raise BridgeError(
            f"{path} is not valid JSON at {location}: {error.msg}{hint}. It was left as it is."
        ) from error
    except (RecursionError, ValueError) as error:
        raise BridgeError(f"{path} holds a value that is too deep or too long. It was left as it is.") from error
    if not isinstance(values, dict) or not isinstance(values.get("hooks", {}), dict):
        raise BridgeError(f'{path} must hold a JSON object, and "hooks" in it must be one too. It was left as it is.')
    return values
