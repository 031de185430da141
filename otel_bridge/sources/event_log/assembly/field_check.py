"""Finds the mistakes in a mapping that only the log can show, and tells the user which fields a line has."""

import json
from collections.abc import Iterator
from itertools import islice

from otel_bridge.assembly.assembler import Output, Record
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Kind
from otel_bridge.sources.event_log.assembly.events import START, LogEvent
from otel_bridge.sources.event_log.assembly.mapping import DURATION_UNITS, LogMapping

_MOST_FIELDS_NAMED = 30
_DEEPEST_FIELD = 3
_LONGEST_KEY = 40
_OF_ANY_LINE = ("event", "id", "session", "name")
_OF_AN_END = ("outcome", "start_time", "end_time", *DURATION_UNITS)
_OF_A_MODEL_CALL = ("model", "input_tokens", "uncached_input_tokens", "output_tokens")
_NUMBERS = ("input_tokens", "uncached_input_tokens", "output_tokens", *DURATION_UNITS)


class FieldCheck:
    """Reports each path that finds nothing in the whole log. Fields that a healthy log may lack are not checked."""

    def __init__(self, mapping: LogMapping) -> None:
        self._mapping = mapping
        self._not_found = set(mapping.paths)
        self._first_lacking: dict[str, tuple[Location, Record]] = {}

    def note(self, event: LogEvent, fields: Record, record: Record) -> None:
        """Take an event with the fields that the paths found in its record."""
        for name in list(self._not_found):
            if _is_usable(name, fields[name]):
                self._not_found.remove(name)
            elif _should_have(event, name):
                self._first_lacking.setdefault(name, (event.location, record))

    def report(self, out: Output) -> None:
        """Add a finding for each path that has found nothing."""
        for name, (location, record) in self._first_lacking.items():
            if name in self._not_found:
                wanted = "number" if name in _NUMBERS else "value"
                problem = f"{self._mapping.describe_field(name)} finds no {wanted} in this line or in any other"
                out.report(Rule.MAPPING, location, f"{problem}. {describe_fields(record)}")


def describe_fields(record: Record) -> str:
    """List a record's fields as paths that a mapping can use. Values are left out, since they may be anything."""
    paths = list(islice(_paths(record, 1), _MOST_FIELDS_NAMED + 1))
    if not paths:
        return "The line has no fields."
    listed = ", ".join(paths[:_MOST_FIELDS_NAMED])
    return f"The line has the fields {listed}{' and more' if len(paths) > _MOST_FIELDS_NAMED else ''}."


def _paths(record: Record, depth: int) -> Iterator[str]:
    for key, value in record.items():
        step = key[:_LONGEST_KEY]
        if not (step.isascii() and step.isidentifier()):
            step = json.dumps(step)
        if type(value) is dict and value and depth < _DEEPEST_FIELD:
            yield from (f"{step}.{rest}" for rest in _paths(value, depth + 1))
        else:
            yield step


def _is_usable(name: str, value: object) -> bool:
    if name in _NUMBERS:
        return str(value)[:1].isdecimal() and str(value)[-1:].isdecimal()
    return value is not None and type(value) not in (dict, list)


def _should_have(event: LogEvent, name: str) -> bool:
    if name == "parent":
        return event.kind in (Kind.TOOL, Kind.MODEL)
    if name in _OF_AN_END:
        return event.phase != START
    if name in _OF_A_MODEL_CALL:
        return event.phase != START and event.kind is Kind.MODEL and not (event.status and event.status.error)
    return name in _OF_ANY_LINE
