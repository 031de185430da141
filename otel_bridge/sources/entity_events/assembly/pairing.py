"""This module finds the start that belongs to each end. The order in which the events came makes no difference.

No id ties an end to its start. An end is either its start's sibling, as the framework emits it, or its start's child,
as the framework documents it. Of the open starts that fit, an end takes the one nearest to its own time minus its
duration.
"""

from collections.abc import Iterable

from otel_bridge.assembly.matcher import Matcher
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.entity_events.assembly.events import EntityEvent, EventRole
from otel_bridge.sources.entity_events.assembly.operations import EntityOperation

MAX_SKEW_NS = 3 * MILLISECOND  # In real logs, timestamps and `duration_ms` disagree by no more than this.
_SHARED_FIELDS = ("function_name", "to_state")  # A start and its end never differ in these.

_SiblingKey = tuple[str, str, str]


def pair_events(events: Iterable[EntityEvent]) -> dict[str, EntityOperation]:
    """Return the operation of each event, by the event's id and in the order of time."""
    ordered = sorted(events, key=lambda event: (event.time_ns, event.role.value, event.id))
    pairing = _Pairing(ordered)
    return {event.id: pairing.operation_of(event) for event in ordered}


class _Pairing:
    """This holds the starts that are still open while the events are gone through in the order of time."""

    def __init__(self, events: list[EntityEvent]) -> None:
        # The assembler limits the number of events, so the matcher needs no limit of its own.
        self._open: Matcher[EntityOperation] = Matcher(max_age_ns=None, limit=len(events))
        self._keys_with_an_end = {_sibling_key(event) for event in events if event.role is EventRole.END}

    def operation_of(self, event: EntityEvent) -> EntityOperation:
        """Return the operation that the next event ends, or else a new one."""
        if event.role is EventRole.END:
            operation = self._take_start(event) or EntityOperation(event.id, event.parent_id, event.root_id)
            operation.end = event
            return operation

        operation = EntityOperation(event.id, event.parent_id, event.root_id, start=event)
        if event.role is not EventRole.INSTANT:
            self._open.start(operation, event.time_ns, id=event.id, name=_sibling_key(event))
        return operation

    def _take_start(self, end: EntityEvent) -> EntityOperation | None:
        key = _sibling_key(end)
        parent = self._parent_as_start(end)
        # An operation may enclose one of its own name, and begin only microseconds before it. So the parent competes
        # with the siblings, unless it has an end beside it.
        competitor = None
        if parent is not None and _sibling_key(parent.events[0]) not in self._keys_with_an_end:
            competitor = parent

        def fits(sibling: EntityOperation) -> bool:
            if competitor is not None and _distance_ns(sibling, end) > _distance_ns(competitor, end) + MAX_SKEW_NS:
                return False
            return _shared_fields_agree(sibling, end)

        match = self._open.finish(name=key, started_ns=_implied_start_ns(end), fits=fits)
        if match is None and parent is not None:
            match = self._open.finish(id=parent.id)
        if match is None:
            return None

        if match.other_candidates:
            match.call.is_guess = True
            # The last of the others will be paired by elimination, which is no more certain.
            for other in filter(fits, self._open.calls(key)):
                other.is_guess = True
        return match.call

    def _parent_as_start(self, end: EntityEvent) -> EntityOperation | None:
        """Return the end's parent if that is still open, and could be the end's own start."""
        parent = self._open.get(end.parent_id)
        if parent is None or not _shared_fields_agree(parent, end):
            return None
        if parent.name == end.name or (not end.process and parent.family == end.family):
            return parent
        return None


def _sibling_key(event: EntityEvent) -> _SiblingKey:
    """Return what a start and an end share if they are siblings. Without a parent, their lineage ties them."""
    lineage_id = "" if event.parent_id else event.lineage_id
    return event.parent_id, lineage_id, event.name


def _implied_start_ns(end: EntityEvent) -> int:
    return end.time_ns - (end.duration_ns or 0)


def _distance_ns(candidate: EntityOperation, end: EntityEvent) -> int:
    """Return how far the candidate's start is from the time at which the end says that it started."""
    return abs(candidate.events[0].time_ns - _implied_start_ns(end))


def _shared_fields_agree(candidate: EntityOperation, end: EntityEvent) -> bool:
    for key in _SHARED_FIELDS:
        at_end = end.text(key)
        if at_end and candidate.text(key) not in ("", at_end):
            return False
    return True
