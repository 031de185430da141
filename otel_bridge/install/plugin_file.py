"""This is the hook file of an agent that takes plugins: one JavaScript file that is wholly ours.

Its first line marks it as ours, and one other line has the command that it runs, as JSON. Users keep these files, so
both lines must stay readable.
"""

import json
import re
from pathlib import Path

from otel_bridge.extension.live import Conflict, FileEdit, HookCounts, HookFile
from otel_bridge.install.hook_lines import hook_arguments
from otel_bridge.model.encodings import decode_text
from otel_bridge.model.errors import BridgeError

_MARK = "// otel-bridge plugin"
_COMMAND_LINE = re.compile(r"^const COMMAND = (\[.*\])$", re.MULTILINE)


class PluginFile(HookFile):
    """Writes and deletes our plugin. The template begins with the mark, and has the line `const COMMAND = []`."""

    def __init__(self, path: Path, agent: str, template: str) -> None:
        self.path = path
        self._agent = agent
        self._template = template
        self._saved = _read(path)
        self._text = self._saved

    def count(self) -> HookCounts:
        return HookCounts(ours=int(self._is_ours))

    def add(self, state: Path | None, *, wrap_existing: bool) -> None:
        if self.path.suffix != ".js":
            raise BridgeError(f"{self.path} cannot hold a plugin. Name a file that ends in .js.")
        if self._text and not self._is_ours:
            raise BridgeError(f"{self.path} is not our plugin, and stays as it is. Name another file with --settings.")
        self._text = self._filled(hook_arguments(state, self._agent))

    def remove(self) -> None:
        if self._is_ours:
            self._text = None

    def edits(self) -> list[FileEdit]:
        if self._text == self._saved:
            return []
        return [FileEdit(self.path, None if self._text is None else self._text.encode())]

    def commands(self) -> list[list[str]]:
        match = _COMMAND_LINE.search(self._text or "")
        try:
            return [[str(word) for word in json.loads(match[1])]] if match and self._is_ours else []
        except ValueError:
            return []

    def conflicts(self) -> list[Conflict]:
        """Say if the plugin is not the one that this version writes, since an upgrade does not replace it."""
        if not self._is_ours or self._text in [self._filled(command) for command in self.commands()]:
            return []
        message = f"The plugin {self.path} was edited, or is from another version of otel-bridge."
        return [Conflict(message, stops_tracing=False, fixed_by_install=self.path)]

    @property
    def _is_ours(self) -> bool:
        return self._text is not None and self._text.startswith(_MARK)

    def _filled(self, command: list[str]) -> str:
        return _COMMAND_LINE.sub(lambda _: f"const COMMAND = {json.dumps(command)}", self._template)


def _read(path: Path) -> str | None:
    """Return the text of a file, or None if there is none. Git may have changed the ends of its lines."""
    try:
        return decode_text(path.read_bytes(), "replace").replace("\r\n", "\n")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise BridgeError(f"cannot read {path}: {error.strerror}") from error
