"""In code mode the model calls tools from a script. No id links those calls to it, so they are matched by time."""

import json
from collections import deque
from typing import Any

import msgspec

from otel_bridge.assembly.builder import Anchor, SpanBuilder

# A command that a script has started can end rounds later. One that outlasts this many scripts goes under its round.
_SCRIPTS_KEPT = 64


class Script(msgspec.Struct, eq=False):
    """This is a script, with the time in which it could start calls."""

    anchor: Anchor
    start_ns: int
    end_ns: int = 0  # This is 0 while it runs.
    source: str = ""  # It is kept while the script runs.
    cell_id: str = ""
    has_calls: bool = False

    def end(self, time_ns: int) -> None:
        self.end_ns = self.end_ns or time_ns
        self.source = ""


class Scripts:
    """Holds the latest scripts of one thread."""

    def __init__(self) -> None:
        self._scripts: deque[Script] = deque(maxlen=_SCRIPTS_KEPT)
        self._running: list[Script] = []

    def begin(self, anchor: Anchor, time_ns: int, source: str) -> Script:
        script = Script(anchor, time_ns, source=source)
        self._scripts.append(script)
        self._running = [*(other for other in self._running if not other.end_ns), script]
        return script

    def end_cell(self, cell_id: str, time_ns: int) -> None:
        """End a script that had outlived its call."""
        for script in self._running:
            if script.cell_id == cell_id:
                script.end(time_ns)

    def end_all(self, time_ns: int) -> None:
        for script in self._running:
            script.end(time_ns)
        self._running = []

    def find(self, start_ns: int, command: str = "") -> tuple[Script | None, bool]:
        """Return the script that was running when a call began, and whether another could have made the call."""
        candidates = [script for script in self._scripts if script.start_ns <= start_ns <= (script.end_ns or start_ns)]
        if len(candidates) <= 1:
            return next(iter(candidates), None), False
        quoted = json.dumps(command, ensure_ascii=False)[1:-1]
        naming_it = [script for script in candidates if command in script.source or quoted in script.source]
        return (naming_it or candidates)[-1], True

    def save(self) -> list[list[Any]]:
        return [[script.anchor.save(), script.start_ns, script.end_ns] for script in self._scripts]

    def restore(self, saved: list[list[Any]], builder: SpanBuilder) -> None:
        for anchor, start_ns, end_ns in saved:
            self._scripts.append(Script(builder.restore_anchor(anchor), int(start_ns), int(end_ns)))
