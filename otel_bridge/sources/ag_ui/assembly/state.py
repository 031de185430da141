"""The state that agent and client share: how large it is and how often it changes. Its content is never kept."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import sequence
from otel_bridge.model import names
from otel_bridge.model.span import Attributes
from otel_bridge.sources.ag_ui.assembly.payloads import compact_json
from otel_bridge.sources.ag_ui.assembly.tree import Item

_EMPTY = hash(b"{}")


class State:
    def __init__(self, initial: object) -> None:
        data = compact_json(initial) if initial else b""
        self._size = len(data) if data else None
        self._hash: int | None = hash(data) if data else _EMPTY
        self._changes: int | None = None

    def on_snapshot(self, event: Record, step: Item | None) -> None:
        data = compact_json(event.get("snapshot"))
        before = self._hash
        self._hash = hash(data)
        self._size = len(data)
        self._add(int(before not in (None, self._hash)), step)

    def on_delta(self, event: Record, step: Item | None) -> None:
        self._hash = None  # the next snapshot may only repeat these changes
        self._add(len(sequence(event, "delta")), step)

    def describe(self, attributes: Attributes) -> None:
        if self._size is not None:
            attributes[names.STATE_BYTES] = self._size
        if self._changes is not None:
            attributes[names.STATE_CHANGES] = self._changes

    def _add(self, changes: int, step: Item | None) -> None:
        self._changes = (self._changes or 0) + changes
        if step is not None:
            so_far = step.attributes.get(names.STATE_CHANGES)
            step.attributes[names.STATE_CHANGES] = changes + (so_far if isinstance(so_far, int) else 0)
