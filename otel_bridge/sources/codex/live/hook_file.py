"""This edits `hooks.json`, and keeps the user's trust in their own hooks while it does. It never trusts ours."""

import os
from pathlib import Path
from typing import NamedTuple

from otel_bridge.extension.live import FileEdit
from otel_bridge.extension.versions import Compatibility, Version
from otel_bridge.install.hook_lines import Hook, HookStyle, is_ours
from otel_bridge.install.json_hooks import JsonHookFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.codex.files.paths import codex_home
from otel_bridge.sources.codex.live.trust import (
    LONGEST_EXIT_TIMEOUT,
    CodexConfig,
    Position,
    Trust,
    hash_of,
    position_of,
)

_NEWER_EVENTS = ("PreModelRequest", "PostModelRequest", "Interrupt", "SessionEnd")
EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "SubagentStart",
    "SubagentStop",
    "PostCompact",
    "Stop",
    *_NEWER_EVENTS,
)
# These are the two versions that were tried. The rollout has nearly all that the newer events tell, and Codex ignores
# an event that it does not know, so a version that cannot be learned gets them all.
_NEWER = Version(0, 177, 3)
COMPATIBILITY = Compatibility(Version(0, 135, 0), assumed=_NEWER, event_since=dict.fromkeys(_NEWER_EVENTS, _NEWER))
# The timeout is in seconds. Codex warns at every start of a longer one at its exit events.
HOOK_STYLE = HookStyle("codex", EVENTS, timeout=LONGEST_EXIT_TIMEOUT)


class _PlacedHook(NamedTuple):
    hook: Hook
    position: Position
    hash: str


class CodexHookFile(JsonHookFile):
    """Holds a `hooks.json`. Wrapping a hook changes its hash, and taking ours out moves those after it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, HOOK_STYLE)
        self._as_read = self._placed_hooks()

    def add(self, state: Path | None, *, wrap_existing: bool) -> None:
        """Add our hooks. A hook whose trust could not be kept is not wrapped, since Codex would then skip it."""
        originals = [(hook, dict(hook)) for hook in self.hooks_with_other_trust()]
        super().add(state, wrap_existing=wrap_existing)
        for hook, original in originals:
            hook.update(original)

    def edits(self) -> list[FileEdit]:
        edits = super().edits()
        if not edits:
            return []
        if not self.values and not self.path.is_symlink():
            edits = [FileEdit(self.path, None)]
        trust_edits = self._trust_edits()
        for path, _ in [*trust_edits, *edits] if trust_edits else []:
            # If only one of the two files were written, Codex would skip the user's hooks.
            if not os.access(Path(os.path.realpath(path)).parent, os.W_OK):
                raise BridgeError(
                    f"cannot change {path}, so Codex would no longer trust your hooks. Nothing was changed."
                )
        return [*edits, *trust_edits]

    def remark(self) -> str:
        try:
            states = self.trust_in_ours()
        except BridgeError:
            return ""  # It is reported as a conflict.
        return f"{states.count(Trust.TRUSTED)} of ours trusted" if states else ""

    def config(self) -> CodexConfig:
        """Read the user's settings. Only those hold trust, also in the hooks of a project."""
        return CodexConfig(codex_home() / "config.toml", self.path)

    def trust_in_ours(self) -> list[Trust]:
        config = self.config()
        return [config.trust_in(each.position, each.hash) for each in self._placed_hooks() if is_ours(each.hook)]

    def hooks_with_other_trust(self) -> list[Hook]:
        """Return those of the user's hooks in whose place they have trusted a hook with another hash."""
        config = self.config()
        theirs = [each for each in self._as_read if not is_ours(each.hook)]
        return [each.hook for each in theirs if config.has_other_hash(each.position, each.hash)]

    def _trust_edits(self) -> list[FileEdit]:
        config = self.config()
        now = {id(each.hook): each for each in self._placed_hooks()}
        moves: dict[Position, Position | None] = {}
        for before in self._as_read:
            after = now.get(id(before.hook))
            if after is not None and not is_ours(after.hook):
                config.replace_hash(before.position, before.hash, after.hash)
            if after is None or after.position != before.position:
                moves[before.position] = None if after is None else after.position
        config.move(moves)
        return config.edits()

    def _placed_hooks(self) -> list[_PlacedHook]:
        placed = []
        for event, groups in self.values.get("hooks", {}).items():
            for group_number, group in enumerate(groups if isinstance(groups, list) else []):
                hooks = group.get("hooks") if isinstance(group, dict) else None
                for index, hook in enumerate(hooks if isinstance(hooks, list) else []):
                    if isinstance(hook, dict):
                        position = position_of(event, group_number, index)
                        placed.append(_PlacedHook(hook, position, hash_of(position.event, group.get("matcher"), hook)))
        return placed
