"""This module numbers the call ids that can repeat in hook events, so that the rest of the assembler sees unique ones.

A *hook id* is such an id with its number, or a unique id as it is. Numbers count within one reading of a session and
never reach a span. A call of the transcript finds its hook id by its agent, its tool and its time.
"""

from bisect import bisect_left, insort

import msgspec
from msgspec import Raw, structs

from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import BatchCall, HookEvent

_SEPARATOR = "\0"
_JITTER = SECOND  # The hooks of one event, and the row that goes with it, are stamped within this of each other.
_RECENT_USES = 50  # An event is compared with this many of the latest uses of its id. About ten calls run at once.


def without_number(hook_id: str) -> str:
    """Return the id as the model's provider gave it."""
    return hook_id.partition(_SEPARATOR)[0]


class _IdUse(msgspec.Struct, eq=False):
    """This is one tool call among those that hook events name by the same id."""

    hook_id: str
    agent_id: str | None
    call: BatchCall
    first_ns: int
    start: HookEvent | None = None
    end_ns: int | None = None
    is_in_batch: bool = False


class HookCallIds:
    """This holds the uses of each id that can repeat in one session, in the order of their times."""

    def __init__(self) -> None:
        self.call_keys: dict[str, str] = {}  # This has the key of each call whose hook id is known, by that id.
        self._uses: dict[str, list[_IdUse]] = {}

    def numbered(self, event: HookEvent) -> HookEvent:
        """Return the event with hook ids for its call ids. The event itself stays as it is."""
        payload = event.payload
        if payload.tool_use_id and can_repeat(payload.tool_use_id):
            call = BatchCall(payload.tool_use_id, payload.tool_name, payload.tool_input)
            use = self._started(event, call) if payload.hook_event_name == "PreToolUse" else self._ended(event, call)
            return structs.replace(event, payload=structs.replace(payload, tool_use_id=use.hook_id))
        if any(can_repeat(call.tool_use_id) for call in payload.tool_calls):
            calls = [structs.replace(call, tool_use_id=self._listed(event, call)) for call in payload.tool_calls]
            return structs.replace(event, payload=structs.replace(payload, tool_calls=calls))
        return event

    def take(self, key: str, call: BatchCall, agent_id: str | None, from_ns: int, until_ns: int | None) -> str:
        """Give the call with this key the hook id of a use within a period. Return "" if there is none."""
        uses = self._uses.get(call.tool_use_id, [])
        candidates = []
        first = bisect_left(uses, from_ns - _JITTER, key=lambda use: use.first_ns)
        for use in uses[first : first + _RECENT_USES]:
            is_in_time = until_ns is None or use.first_ns <= until_ns + _JITTER
            # Older versions name no agent in their events.
            fits = use.agent_id in (agent_id, None) and use.call.tool_name == call.tool_name
            if is_in_time and fits and use.hook_id not in self.call_keys:
                candidates.append(use)
        if not candidates:
            return ""

        def distance(use: _IdUse) -> tuple[bool, bool, bool]:
            is_outside = use.first_ns < from_ns or (until_ns is not None and use.first_ns > until_ns)
            return use.agent_id != agent_id, is_outside, use.call.tool_input != call.tool_input

        hook_id = min(candidates, key=distance).hook_id
        self.call_keys[hook_id] = key
        return hook_id

    def _started(self, event: HookEvent, call: BatchCall) -> _IdUse:
        """Return the use that a PreToolUse begins, unless another hook has told of it already."""
        for use in reversed(self._recent(event, call)):
            if abs(event.time_ns - use.first_ns) >= _JITTER:
                continue
            if use.start is None:
                # A hook that runs in the background can be stamped after the end of a quick call.
                is_same = bool(event.time_ns) and use.call.tool_input == call.tool_input
            else:
                was_running = use.end_ns is None or event.time_ns < use.end_ns
                is_same = was_running and use.start.input_digest == event.input_digest
            if is_same:
                break
        else:
            use = self._add(event, call)
        use.start = use.start or event
        return use

    def _ended(self, event: HookEvent, call: BatchCall) -> _IdUse:
        """Return the use that an event ends. The latest comes first, since a denied call before it has no end."""
        recent = self._recent(event, call)[::-1]
        running = [use for use in recent if use.end_ns is None]
        just_ended = [use for use in recent if use.end_ns is not None and abs(event.time_ns - use.end_ns) < _JITTER]
        use = _with_input(running, call.tool_input) or _with_input(just_ended, call.tool_input)
        if use is None:
            # A hook may have changed the input.
            use = running[0] if running else self._add(event, call)
        if use.end_ns is None:
            use.end_ns = event.time_ns
        return use

    def _listed(self, event: HookEvent, call: BatchCall) -> str:
        """Return the hook id of a call that a PostToolBatch lists."""
        if not call.tool_use_id or not can_repeat(call.tool_use_id):
            return call.tool_use_id
        recent = self._recent(event, call)
        unlisted = [use for use in recent if not use.is_in_batch]
        if unlisted:
            use = _with_input(unlisted, call.tool_input) or unlisted[0]
        else:
            just_listed = [use for use in recent[::-1] if abs(event.time_ns - (use.end_ns or 0)) < _JITTER]
            use = _with_input(just_listed, call.tool_input) or self._add(event, call)
        use.is_in_batch = True
        if use.end_ns is None:
            use.end_ns = event.time_ns
        return use.hook_id

    def _recent(self, event: HookEvent, call: BatchCall) -> list[_IdUse]:
        """Return the latest uses of the call's id by the same agent and for the same tool."""
        uses = self._uses.get(call.tool_use_id, [])[-_RECENT_USES:]
        return [use for use in uses if use.agent_id == event.payload.agent_id and use.call.tool_name == call.tool_name]

    def _add(self, event: HookEvent, call: BatchCall) -> _IdUse:
        uses = self._uses.setdefault(call.tool_use_id, [])
        without_result = BatchCall(call.tool_use_id, call.tool_name, call.tool_input)
        hook_id = f"{call.tool_use_id}{_SEPARATOR}{len(uses)}"
        use = _IdUse(hook_id, event.payload.agent_id, without_result, event.time_ns)
        insort(uses, use, key=lambda use: use.first_ns)
        return use


def _with_input(uses: list[_IdUse], tool_input: Raw) -> _IdUse | None:
    return next((use for use in uses if use.call.tool_input == tool_input), None)
