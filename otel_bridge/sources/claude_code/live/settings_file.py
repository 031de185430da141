"""One of Claude Code's settings files."""

import copy
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from otel_bridge.install.hook_lines import EVENTS, Hook, is_ours, our_hook, unwrapped, wrapped
from otel_bridge.install.json_edit import rewrite
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import claude_folder
from otel_bridge.settings.text_files import read_text_file, write_atomically

_INSTALLED = "installed.json"
_INSTALLED_VERSION = 1
_STRING_OR_NON_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)')


def usual_files() -> dict[str, Path]:
    project = Path.cwd() / ".claude"
    user = claude_folder() / "settings.json"
    return {"user": user, "project": project / "settings.json", "local": project / "settings.local.json"}


def installed_files(state: Path) -> list[Path]:
    """Those that `install` has written to."""
    with suppress(OSError, ValueError, TypeError, LookupError):
        saved = json.loads((state / _INSTALLED).read_bytes())
        if saved["version"] == _INSTALLED_VERSION:
            return [Path(path) for path in saved["files"]]
    return []


def note_installed(state: Path, path: Path, *, installed: bool) -> None:
    before = installed_files(state)
    after = [each for each in before if each != path] + [path] * installed
    if after != before:
        saved = {"version": _INSTALLED_VERSION, "files": list(map(str, after))}
        write_atomically(state / _INSTALLED, json.dumps(saved).encode(), 0o600)


class ClaudeSettings:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._file = read_text_file(self.path)
        self._original = _parse(self._file.text, self.path)
        self.values = copy.deepcopy(self._original)

    @property
    def is_changed(self) -> bool:
        return self.values != self._original

    def hooks(self, *, original: bool = False) -> Iterator[tuple[str, Hook]]:
        """Each with its event."""
        for event, groups in (self._original if original else self.values).get("hooks", {}).items():
            for group in _objects(groups):
                yield from ((event, hook) for hook in _objects(group.get("hooks")))

    def add_ours(self, state: Path, *, wrap_existing: bool) -> None:
        """Hooks of ours that are there already keep their place, and are brought up to date."""
        ours = our_hook(state)
        present = {event for event, hook in self.hooks() if is_ours(hook)}

        def update(hook: Hook) -> Hook:
            if is_ours(hook):
                return hook | {"command": ours["command"]}
            return wrapped(hook, state) if wrap_existing or unwrapped(hook) != hook else hook

        self._change_each(update)
        for event in EVENTS:
            groups = self.values.setdefault("hooks", {}).setdefault(event, [])
            if not isinstance(groups, list):
                raise BridgeError(f"hooks.{event} in {self.path} must be a list, so the file was left as it is")
            if event not in present:
                groups.append({"hooks": [dict(ours)]})

    def remove_ours(self) -> None:
        self._change_each(lambda hook: None if is_ours(hook) else unwrapped(hook))

    def save(self, state: Path) -> Path | None:
        """Returns the copy of the file as it was, if there was one."""
        backup = None
        if self._file.text:
            digest = blake2b(bytes(self.path), digest_size=4).hexdigest()
            backup = state / "backups" / f"{digest}-{self.path.name}"
            write_atomically(backup, self._file.encoded(), 0o600)
        text = rewrite(self._file.text, self.values)
        try:
            data = self._file._replace(text=text).encoded()
        except UnicodeError:
            escaped = "".join(char if char.isascii() else json.dumps(char)[1:-1] for char in text)
            data = self._file._replace(text=escaped).encoded()
        write_atomically(self.path, data)
        return backup

    def _change_each(self, change: Callable[[Hook], Hook | None]) -> None:
        """None removes a hook, and with it whatever held nothing else."""
        events = self.values.get("hooks", {})
        for event, groups in list(events.items()):
            for group in _objects(groups):
                if _objects(hooks := group.get("hooks")) and isinstance(hooks, list):
                    changed = [(hook, change(hook) if isinstance(hook, dict) else hook) for hook in hooks]
                    hooks[:] = [new for old, new in changed if new is not None or old is None]
                    if not hooks:
                        groups[:] = [other for other in groups if other is not group]
                        if not groups:
                            del events[event]
                            if not events:
                                del self.values["hooks"]


def _objects(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        values = json.loads(text) if text.strip() else {}
        for match in _STRING_OR_NON_NUMBER.finditer(text):
            if match[1]:  # Python reads these, and Claude Code does not
                raise json.JSONDecodeError(f"{match[1]} is no number", text, match.start())
    except json.JSONDecodeError as error:
        hint = " (JSON has no comments)" if text[error.pos : error.pos + 1] in ("/", "#") else ""
        location = f"line {error.lineno}, column {error.colno}"
        raise BridgeError(
            f"{path} is not valid JSON at {location}: {error.msg}{hint}. It was left as it is."
        ) from error
    except (RecursionError, ValueError) as error:
        raise BridgeError(f"{path} holds a value that is too deep or too long. It was left as it is.") from error
    if not isinstance(values, dict) or not isinstance(values.get("hooks", {}), dict):
        raise BridgeError(f'{path} must hold a JSON object, and "hooks" in it must be one too. It was left as it is.')
    return values
