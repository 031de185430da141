"""Measures the state that the agent and the client share. Its content is never kept."""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import sequence
from otel_bridge.assembly.json_values import compact_json
from otel_bridge.model import names
from otel_bridge.model.span import Attributes
from otel_bridge.sources.ag_ui.assembly.tree import SpanDraft

_EMPTY_STATE = b"{}"


class SharedStateTracker:
    """Follows how large the state is and how often it changes, in the whole run and in each step."""

    def __init__(self, initial_state: object) -> None:
        data = compact_json(initial_state) if initial_state else b""
        self._size = len(data) if data else None
        self._hash: int | None = hash(data or _EMPTY_STATE)  # It is None while the exact state is not known.
        self._changes: int | None = None  # It is None until the first state event.

    def on_snapshot(self, event: Record, step: SpanDraft | None) -> None:
        """Count a snapshot as one change if it is known to differ from the state before it."""
        data = compact_json(event.get("snapshot"))
        has_changed = self._hash is not None and self._hash != hash(data)
        self._hash = hash(data)
        self._size = len(data)
        self._count_changes(1 if has_changed else 0, step)

    def on_delta(self, event: Record, step: SpanDraft | None) -> None:
        """Count each operation of a JSON Patch as one change."""
        self._hash = None  # The next snapshot may only repeat these changes.
        self._count_changes(len(sequence(event, "delta")), step)

    def add_attributes(self, attributes: Attributes) -> None:
        """Add the state's size and the number of changes to the run's attributes."""
        if self._size is not None:
            attributes[names.STATE_BYTES] = self._size
        if self._changes is not None:
            attributes[names.STATE_CHANGES] = self._changes

    def _count_changes(self, changes: int, step: SpanDraft | None) -> None:
        self._changes = (self._changes or 0) + changes
        if step is not None:
            so_far = step.attributes.get(names.STATE_CHANGES)
            step.attributes[names.STATE_CHANGES] = changes + (so_far if isinstance(so_far, int) else 0)
