"""Finds the calls in a trace, and reads from each span what the detail view shows. Any attribute may be missing."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

from otel_bridge.model import names
from otel_bridge.model.call_patterns import UNKNOWN
from otel_bridge.model.span import Kind, Span
from otel_bridge.views.selection import Criteria
from otel_bridge.views.traces import Trace

_CHANGES = {
    names.MODIFIED_IDS: "mutation",
    names.CREATED_IDS: "creation",
    names.DETACHED_IDS: "detachment",
}


class Entity(NamedTuple):
    id: str
    type: str
    change: str = UNKNOWN
    fields: Any = None


@dataclass(frozen=True)
class CallFacts:
    span: Span
    children: list[Span]
    has_clock: bool  # whether any span of its trace was timed

    @property
    def name(self) -> str:
        return self.text(names.TOOL_NAME) or self.span.name.partition(" ")[2] or self.span.name

    @property
    def id(self) -> str:
        """What `--call` takes."""
        return self.text(names.TOOL_CALL_ID) or self.span.span_id.hex()

    @cached_property
    def arguments(self) -> Any:
        return self._content(names.TOOL_ARGUMENTS, names.ARGUMENTS)

    @cached_property
    def result(self) -> Any:
        return self._content(names.TOOL_RESULT, names.RESULT)

    @cached_property
    def resolutions(self) -> dict[str, dict[str, Any]]:
        """By the name of the argument, or of its part: `parcel`, `parcels[0]`, `options.route`."""
        return {str(each.get("name")): each for each in _objects(self._content(names.INPUTS))}

    @cached_property
    def inputs(self) -> list[Entity]:
        return self._entities(names.INPUT_IDS, names.INPUT_TYPES)

    @cached_property
    def outputs(self) -> list[Entity]:
        changes = {each: change for name, change in _CHANGES.items() for each in self.texts(name)}
        fields = {str(each.get("id")): each.get("fields") for each in _objects(self.result)}
        found = self._entities(names.OUTPUT_IDS, names.OUTPUT_TYPES)
        return [Entity(each.id, each.type, changes.get(each.id, UNKNOWN), fields.get(each.id)) for each in found]

    @property
    def stack_trace(self) -> str:
        found = (event.attributes.get(names.EXCEPTION_STACKTRACE) for event in self.span.events)
        return str(next(filter(None, found), ""))

    def text(self, name: str) -> str:
        return str(self.span.attributes.get(name, ""))

    def texts(self, name: str) -> list[str]:
        value = self.span.attributes.get(name)
        return list(map(str, value)) if isinstance(value, list | tuple) else []

    def _entities(self, ids: str, types: str) -> list[Entity]:
        pairs = zip_longest(self.texts(ids), self.texts(types), fillvalue="")
        return [Entity(entity_id, "" if kind == UNKNOWN else kind) for entity_id, kind in pairs if entity_id]

    def _content(self, *keys: str) -> Any:
        value = next((self.span.attributes[key] for key in keys if key in self.span.attributes), None)
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            try:
                return json.loads(value)
            except (ValueError, RecursionError):
                pass
        return value


def calls_in(trace: Trace, criteria: Criteria) -> Iterator[CallFacts]:
    """Tools and functions, parents first. With `criteria.call`, the spans that it names, of whatever kind."""
    children = trace.children()
    shown = set()
    has_clock = any(span.timed for span in trace.spans.values())
    for span, _ in trace.walk():
        if criteria.call:
            is_wanted = criteria.matches(span)
        else:
            is_wanted = span.kind in (Kind.TOOL, Kind.FUNCTION) and (span.failed or not criteria.failed)
        parent = trace.spans.get(span.parent_id)
        call = parent if parent is not None and _is_execution_of(span, parent) else span
        if is_wanted and call.span_id not in shown:
            shown.add(call.span_id)
            yield CallFacts(call, children.get(call.span_id, []), has_clock)


def _is_execution_of(span: Span, parent: Span) -> bool:
    """An agent's tool call and the execution under it are one call, and the outer span has its content."""
    is_pair = span.kind == Kind.FUNCTION and parent.kind == Kind.TOOL and names.EVENT_ID in parent.attributes
    return is_pair and span.name.partition(" ")[2] == parent.attributes.get(names.TOOL_NAME)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
