"""This module finds the calls in a trace, and reads from their spans what the detail view shows.

Any attribute may be missing, since each source and each content level gives different ones.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

from otel_bridge.model import names
from otel_bridge.model.call_patterns import UNKNOWN
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.selection import Criteria
from otel_bridge.views.text import name_subject, short_id
from otel_bridge.views.traces import Trace


class ChangeLabel(NamedTuple):
    """A label says how a call changed one of its output entities."""

    tag: str  # This stands behind the output's heading.
    mark: str  # This stands in the flow line.


MUTATION = ChangeLabel("MUTATION - LINEAGE CONTINUED", "CONTINUED")
_UNKNOWN_CHANGE = ChangeLabel("CHANGE UNKNOWN", "")
_CHANGE_BY_ATTRIBUTE = {
    names.MODIFIED_IDS: MUTATION,
    names.CREATED_IDS: ChangeLabel("CREATION - NEW LINEAGE", "NEW"),
    names.DETACHED_IDS: ChangeLabel("DETACHMENT - TAKEN FROM AN INPUT", "DETACHED"),
}


class EntityFacts(NamedTuple):
    """These are the facts that a span has about an entity. Only an output has a change and fields."""

    id: str
    type: str
    change: ChangeLabel = _UNKNOWN_CHANGE
    fields: Any = None

    @property
    def short_name(self) -> str:
        """This names the entity as in `Parcel|e18f2412`."""
        return f"{self.type or 'entity'}|{short_id(self.id)}"


@dataclass(frozen=True)
class CallFacts:
    """These are the facts about one call of a tool, a function or a model."""

    span: Span
    children: list[Span]
    trace_has_times: bool

    @property
    def name(self) -> str:
        return self.text(names.TOOL_NAME) or name_subject(self.span) or self.span.name

    @property
    def id(self) -> str:
        """This is the id that `--call` takes."""
        return self.text(names.TOOL_CALL_ID) or self.span.span_id.hex()

    @cached_property
    def arguments(self) -> Any:
        return self._content(names.TOOL_ARGUMENTS, names.ARGUMENTS)

    @cached_property
    def result(self) -> Any:
        return self._content(names.TOOL_RESULT, names.RESULT)

    @cached_property
    def resolutions(self) -> dict[str, dict[str, Any]]:
        """These say how each argument that names an entity was resolved.

        The key names the argument or a part of it, as in `parcel`, `parcels[0]` or `options.route`.
        """
        resolutions = _objects(self._content(names.INPUTS))
        return {str(resolution.get("name")): resolution for resolution in resolutions}

    @cached_property
    def inputs(self) -> list[EntityFacts]:
        return self._entities(names.INPUT_IDS, names.INPUT_TYPES)

    @cached_property
    def outputs(self) -> list[EntityFacts]:
        changes = {}
        for attribute, change in _CHANGE_BY_ATTRIBUTE.items():
            for entity_id in self.texts(attribute):
                changes[entity_id] = change
        fields = {str(output.get("id")): output.get("fields") for output in _objects(self.result)}

        outputs = []
        for entity in self._entities(names.OUTPUT_IDS, names.OUTPUT_TYPES):
            change = changes.get(entity.id, _UNKNOWN_CHANGE)
            outputs.append(EntityFacts(entity.id, entity.type, change, fields.get(entity.id)))
        return outputs

    @property
    def strategy(self) -> str:
        """This says how an entity call was executed. The span of a tool call may have it from its function."""
        stated = (span.attributes.get(names.STRATEGY) for span in (self.span, *self.children))
        return str(next(filter(None, stated), ""))

    @property
    def error_type(self) -> str:
        """This is the type of the error, or empty if the type says no more than that there was one."""
        error_type = self.text(names.ERROR_TYPE)
        return "" if error_type == Outcome.ERROR else error_type

    @property
    def result_is_error(self) -> bool:
        """This is true if the result is the error's full text, of which the span's status has only the start."""
        start = self.span.error.removesuffix("…")
        if not start or not isinstance(self.result, str):
            return False
        return start in " ".join(self.result.split())

    @property
    def stack_trace(self) -> str:
        for event in self.span.events:
            if stack_trace := event.attributes.get(names.EXCEPTION_STACKTRACE):
                return str(stack_trace)
        return ""

    def has_entities_inside(self, argument: str) -> bool:
        """Tell whether an item or a field of this argument names an entity."""
        return any(name.startswith((f"{argument}.", f"{argument}[")) for name in self.resolutions)

    def text(self, attribute: str) -> str:
        """Return an attribute as text, which is empty if the attribute is missing."""
        return str(self.span.attributes.get(attribute, ""))

    def texts(self, attribute: str) -> list[str]:
        """Return the items of a list attribute as text."""
        value = self.span.attributes.get(attribute)
        if not isinstance(value, list | tuple):
            return []
        return [str(item) for item in value]

    def _entities(self, ids_attribute: str, types_attribute: str) -> list[EntityFacts]:
        entities = []
        for entity_id, entity_type in zip_longest(self.texts(ids_attribute), self.texts(types_attribute), fillvalue=""):
            if entity_id:
                entities.append(EntityFacts(entity_id, "" if entity_type == UNKNOWN else entity_type))
        return entities

    def _content(self, *attributes: str) -> Any:
        """Return the first of these attributes that the span has, decoded if it holds JSON."""
        for attribute in attributes:
            if attribute in self.span.attributes:
                return _decoded(self.span.attributes[attribute])
        return None


def calls_in(trace: Trace, criteria: Criteria) -> Iterator[CallFacts]:
    """Yield the wanted calls of a trace, parents first."""
    children = trace.children()
    has_times = trace.has_times
    shown = set()
    for row in trace.walk():
        if not _is_wanted(row.span, criteria):
            continue
        call = _outer_span(row.span, trace)
        if call.span_id not in shown:
            shown.add(call.span_id)
            yield CallFacts(call, children.get(call.span_id, []), has_times)


def resolved_entity(resolution: dict[str, Any]) -> EntityFacts:
    """Return the entity that an argument was resolved to."""
    return EntityFacts(str(resolution.get("id", "")), str(resolution.get("type", "")))


def _is_wanted(span: Span, criteria: Criteria) -> bool:
    if criteria.call:
        return criteria.matches(span)  # A span of any kind can be asked for by its id.
    if criteria.failed and not span.failed:
        return False
    return span.kind in (Kind.TOOL, Kind.FUNCTION, Kind.MODEL) and not span.is_remainder


def _outer_span(span: Span, trace: Trace) -> Span:
    """Return the tool call of which this span is the execution, or else the span itself.

    In entity events the two are one call, and the outer span has its content.
    """
    parent = trace.spans.get(span.parent_id)
    if parent is None or span.kind != Kind.FUNCTION or parent.kind != Kind.TOOL:
        return span
    if names.EVENT_ID in parent.attributes and name_subject(span) == parent.attributes.get(names.TOOL_NAME):
        return parent
    return span


def _decoded(value: Any) -> Any:
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value  # It is plain text, or JSON that was cut to fit the span.


def _objects(value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]
