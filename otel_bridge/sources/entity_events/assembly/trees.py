"""This module nests operations into trees, and settles when each of them began and ended."""

from collections.abc import Callable, Iterable

from otel_bridge.sources.entity_events.assembly.events import STRATEGY_DETECTION, EntityEvent
from otel_bridge.sources.entity_events.assembly.operations import EntityOperation
from otel_bridge.sources.entity_events.assembly.pairing import MAX_SKEW_NS, pair_events


def build_trees(events: Iterable[EntityEvent], is_finished: Callable[[str], bool]) -> list[EntityOperation]:
    """Return the top operation of each tree, earliest first.

    `is_finished` tells whether the span of an event id was given out earlier. A top has a parent id only in that case.
    """
    by_event_id = pair_events(events)
    _add_placeholders(by_event_id, is_finished)
    operations = list(dict.fromkeys(by_event_id.values()))

    tops = []
    for operation in operations:
        parent = by_event_id.get(operation.parent_id)
        if parent is None:
            tops.append(operation)
            continue
        parent.children.append(operation)
        if parent.is_placeholder and operation.name == STRATEGY_DETECTION:
            parent.execution_evidence = operation.events[0]

    # In a damaged log, parents can form a cycle, which no top leads to. It is cut open so that its spans are not lost.
    # Placeholders go first, because they must keep their children.
    reached = {operation for top in tops for operation in top.walk()}
    for operation in sorted(operations, key=lambda operation: not operation.is_placeholder):
        if operation not in reached:
            by_event_id[operation.parent_id].children.remove(operation)
            operation.parent_id = ""
            tops.append(operation)
            reached.update(operation.walk())

    for top in tops:
        _set_times(top)
    return sorted(tops, key=_by_start)


def is_complete(top: EntityOperation) -> bool:
    """Tell whether no event is known to be missing from a tree. The ends inside a failed operation never come."""
    inside_a_failure: set[EntityOperation] = set()
    for operation in top.walk():
        if operation.lacks_start or (operation.lacks_end and operation not in inside_a_failure):
            return False
        if operation.failed or operation in inside_a_failure:
            inside_a_failure.update(operation.children)
    return True


def last_event(top: EntityOperation) -> EntityEvent:
    """Return the event of a tree that has the latest time."""
    return max(top.all_events(), key=lambda event: event.time_ns)


def _add_placeholders(by_event_id: dict[str, EntityOperation], is_finished: Callable[[str], bool]) -> None:
    """Add a placeholder for each missing parent, under the root that its child names. That root may need one too."""

    def is_missing(event_id: str) -> bool:
        return bool(event_id) and event_id not in by_event_id and not is_finished(event_id)

    root_ids = []
    for child in list(by_event_id.values()):
        if is_missing(child.parent_id):
            root_id = "" if child.root_id in (child.parent_id, child.id) else child.root_id
            by_event_id[child.parent_id] = EntityOperation(child.parent_id, root_id, root_id)
            root_ids.append(root_id)

    for root_id in root_ids:
        if is_missing(root_id):
            by_event_id[root_id] = EntityOperation(root_id, "")


def _set_times(top: EntityOperation) -> None:
    # Children go first, since an operation without an end takes its times from them.
    for operation in reversed(list(top.walk())):
        operation.children.sort(key=_by_start)
        operation.start_ns = _start_ns(operation)
        operation.end_ns = _end_ns(operation)


def _start_ns(operation: EntityOperation) -> int:
    if operation.start is not None:
        return operation.start.time_ns
    if operation.end is not None:
        return max(operation.end.time_ns - (operation.end.duration_ns or 0), 0)
    return min((child.start_ns for child in operation.children), default=0)


def _end_ns(operation: EntityOperation) -> int:
    end = operation.end
    if end is None:
        return max([operation.start_ns, *(child.end_ns for child in operation.children)])
    if end.duration_ns is None:
        return end.time_ns

    # Where the two disagree, the timestamps are coarse or the clock was set, and the duration is right.
    by_duration_ns = operation.start_ns + end.duration_ns
    if abs(end.time_ns - by_duration_ns) > MAX_SKEW_NS:
        return by_duration_ns
    return end.time_ns


def _by_start(operation: EntityOperation) -> tuple[int, str]:
    return operation.start_ns, operation.id
