"""This module gives a round one trace, even if it is first told of by hooks alone and its transcript comes later.

The ids of a round are derived from a key. That is the uuid of its prompt's row, which hook events do not have, so
from hooks alone it is the prompt id. A transcript's round takes the prompt id too if a round with that key has gone
out. Its tool calls and its root are then repeats, and its model calls join the trace.
"""

from collections.abc import Iterable

from otel_bridge.assembly.builder import AgentRun
from otel_bridge.model import ids
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope

_MOST_SAVED = 200  # A checkpoint is written after every round.


class RoundKeys:
    """This chooses the keys of one session's rounds, and remembers which rounds were made from hooks alone."""

    def __init__(self, scope: SessionScope) -> None:
        self._scope = scope
        self._from_hooks: dict[str, str] = {}  # This has the saved anchor of each such round, by its prompt id.
        self._sent_before: set[str] = set()
        self._row_by_prompt_id: dict[str, str] = {}  # Several rows can have one prompt id, and only one may take it.

    @property
    def prompt_ids_from_hooks(self) -> list[str]:
        return list(self._from_hooks)

    def note_sent(self, prompt_ids: Iterable[str]) -> None:
        """Note that another assembler has made these rounds from hooks alone."""
        self._sent_before.update(prompt_ids)

    def key_of(self, row: TranscriptRow, time_ns: int) -> str:
        """Return the key of the round that a row opens."""
        key = self._scope.id_key(row.uuid, time_ns)
        prompt_id = row.turn_prompt_id or row.prompt_id
        if not prompt_id or self._scope.is_playing_hooks or not self._came_from_hooks(prompt_id, key):
            return key
        return prompt_id if self._row_by_prompt_id.setdefault(prompt_id, key) == key else key

    def note_opened(self, key: str, row: TranscriptRow, run: AgentRun) -> None:
        if self._scope.is_playing_hooks and key == row.prompt_id:
            self._from_hooks[key] = run.anchor.save()

    def take_round_from_hooks(self, key: str) -> AgentRun | None:
        """Return the round that this assembler has made from hooks, now that the transcript has its prompt."""
        if self._scope.is_playing_hooks or key not in self._from_hooks:
            return None
        return self._scope.builder.restore_anchor(self._from_hooks.pop(key)).run

    def save(self) -> dict[str, dict[str, str]]:
        latest = dict(list(self._from_hooks.items())[-_MOST_SAVED:])
        return {"from_hooks": latest} if latest else {}

    def restore(self, saved: dict[str, dict[str, str]]) -> None:
        self._from_hooks = dict(saved.get("from_hooks", {}))

    def _came_from_hooks(self, prompt_id: str, own_key: str) -> bool:
        if prompt_id in self._from_hooks or prompt_id in self._sent_before or prompt_id in self._row_by_prompt_id:
            return True
        was_sent = self._scope.options.was_sent
        if was_sent is None:
            return False
        return was_sent(ids.span_id("round", prompt_id)) and not was_sent(ids.span_id("round", own_key))
