"""These records hold what the turns of a session, and those of a thread, have in common."""

from collections import deque
from typing import NamedTuple

import msgspec
from msgspec import field

from otel_bridge.assembly.builder import Anchor, SpanBuilder
from otel_bridge.model import ids
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.model.recent import Recent
from otel_bridge.sources.codex.assembly import SERVICE
from otel_bridge.sources.codex.assembly.headers import Header
from otel_bridge.sources.codex.assembly.hook_facts import TurnFacts
from otel_bridge.sources.codex.assembly.records import TokenUsage
from otel_bridge.sources.codex.assembly.scripts import Scripts
from otel_bridge.sources.codex.assembly.subagents import Subagents

# Late work names a turn or a call of the last few minutes. A long round has some hundreds of calls.
LATEST_TURNS = 16
_TURNS_KEPT = 500
_IDS_KEPT = 5000


class EndedTurn(NamedTuple):
    """This is a turn whose span has been made."""

    start_ns: int
    end_ns: int
    anchor: Anchor


class SessionState(msgspec.Struct):
    """Holds what all threads of a session share."""

    builder: SpanBuilder
    subagents: Subagents = field(default_factory=Subagents)
    facts: dict[str, TurnFacts] = field(default_factory=dict)  # by the ids of turns that have not ended
    turns: Recent[str, Anchor] = field(default_factory=lambda: Recent(_TURNS_KEPT))  # those that have ended, by id
    calls: Recent[str, Anchor] = field(default_factory=lambda: Recent(_IDS_KEPT))  # filled only if `has_hooks`
    has_hooks: bool = False
    traceparent: str = ""  # This is the latest that a hook had.


class ThreadState(msgspec.Struct):
    """Holds what lasts from one turn of a thread to the next."""

    header: Header
    model: str = ""
    cwd: str = ""
    asks_a_person: bool = True  # It does not if approvals are off, or are left to a model.
    total: TokenUsage | None = None  # This is the latest running total.
    recorded_usage: TokenUsage | None = None  # This is the usage in the latest `token_usage_record`.
    context_tokens: int | None = None
    scripts: Scripts = field(default_factory=Scripts)
    ended_turns: deque[EndedTurn] = field(default_factory=lambda: deque(maxlen=LATEST_TURNS))  # the latest
    awaited_items: list[str] = field(default_factory=list)  # These calls have their spans, and their items will follow.
    _first_uses: Recent[str, int] = field(default_factory=lambda: Recent(_IDS_KEPT))

    def span_id(self, codex_id: str, time_ns: int) -> bytes:
        """Derive the span id of a turn, a response or a call. The time tells apart the uses of an id that repeats."""
        first_use_ns = self._first_uses.claim(codex_id, time_ns)
        if first_use_ns in (None, time_ns) and not can_repeat(codex_id):
            return ids.span_id(SERVICE, self.header.thread_id, codex_id)
        return ids.span_id(SERVICE, self.header.thread_id, codex_id, str(time_ns))

    def has_seen(self, codex_id: str) -> bool:
        return codex_id in self._first_uses
