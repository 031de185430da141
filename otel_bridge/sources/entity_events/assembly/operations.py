"""An operation is a start event together with its end, and a node in a tree of operations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from otel_bridge.sources.entity_events.assembly.events import EXECUTION, TOOL_CALL, EntityEvent, EventRole


@dataclass(slots=True, eq=False)
class EntityOperation:
    """An operation may lack either event. One that lacks both is a placeholder for a parent that is not in the log."""

    id: str
    parent_id: str
    root_id: str = ""
    start: EntityEvent | None = None
    end: EntityEvent | None = None
    is_guess: bool = False  # This is true if another start would have fitted the end as well.
    # On a placeholder, this is a child's event which shows that the missing parent was a function's execution.
    execution_evidence: EntityEvent | None = None
    children: list["EntityOperation"] = field(default_factory=list)
    start_ns: int = 0
    end_ns: int = 0

    @property
    def events(self) -> list[EntityEvent]:
        return [event for event in (self.start, self.end) if event is not None]

    @property
    def name(self) -> str:
        if event := self.start or self.end:
            return event.name
        return EXECUTION if self.execution_evidence else "unknown"

    @property
    def family(self) -> str:
        event = self.start or self.end
        return event.family if event else ""

    @property
    def is_placeholder(self) -> bool:
        return self.start is None and self.end is None

    @property
    def is_tool_call(self) -> bool:
        return self.family == TOOL_CALL

    @property
    def is_call(self) -> bool:
        """This is true for an agent's tool call, and for the execution of a function."""
        return self.is_tool_call or self.name == EXECUTION

    @property
    def lacks_end(self) -> bool:
        """This is true if an end is due. It is not due after an event that may be a mere notice."""
        return self.start is not None and self.start.role is EventRole.START and self.end is None

    @property
    def lacks_start(self) -> bool:
        """This is true if there must have been a start. An end without a duration may be a mere notice."""
        return self.start is None and (self.end is None or self.end.duration_ns is not None)

    @property
    def failed(self) -> bool:
        return self.end is not None and self.end.failed

    def text(self, key: str) -> str:
        """Return a field as text, from the first of the operation's events that has it."""
        for event in self._described_by():
            if text := event.text(key):
                return text
        return ""

    def texts(self, key: str) -> list[str]:
        """Return the items of a field, from the first of the operation's events that has any."""
        for event in self._described_by():
            if texts := event.texts(key):
                return texts
        return []

    def walk(
        self, include: Callable[["EntityOperation"], bool] = lambda operation: True
    ) -> Iterator["EntityOperation"]:
        """Yield this operation and those below it, parents first. A child that `include` refuses is skipped whole."""
        stack = [self]
        while stack:
            operation = stack.pop()
            yield operation
            stack.extend(filter(include, reversed(operation.children)))

    def all_events(self) -> Iterator[EntityEvent]:
        """Yield the events of this operation and of all those below it."""
        for operation in self.walk():
            yield from operation.events

    def _described_by(self) -> list[EntityEvent]:
        return [self.execution_evidence] if self.execution_evidence else self.events
