"""This module stops a command whose mapping fits no line of the input, before anything is read or sent."""

from collections.abc import Sequence
from datetime import tzinfo

from otel_bridge.assembly.assembler import Output, Record
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import ANY_OBJECT, RecordReader
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.sources.event_log.assembly.events import NoEvent, Obstacle, read_event, without_kind
from otel_bridge.sources.event_log.assembly.field_check import describe_fields
from otel_bridge.sources.event_log.assembly.mapping import LogMapping


def require_an_event(files: Sequence[InputFile], mapping: LogMapping, zone: tzinfo | None) -> None:
    """Raise BridgeError if no line is an event. The message is about the line that came closest."""
    closest: Obstacle | None = None
    message = ""
    for file in files:
        for record, line in RecordReader(file.path, ANY_OBJECT, Output()).records():
            location = Location(file.label, line)
            no_event = _problem_of(record, mapping, zone, location)
            if no_event is None:
                return
            if closest is None or no_event.obstacle > closest:
                closest = no_event.obstacle
                message = f"At {location}, {no_event.problem}. {describe_fields(record)}"
    raise BridgeError(f"no line fits {mapping.file or 'the plain shape of an event log'}. {message}")


def _problem_of(record: Record, mapping: LogMapping, zone: tzinfo | None, location: Location) -> NoEvent | None:
    if not mapping.selects(record):
        return NoEvent(Obstacle.NOT_SELECTED, "`where` is false")
    fields = mapping.fields_of(record)
    event = read_event(fields, mapping, zone, location)
    if isinstance(event, NoEvent):
        return event
    # An end needs no kind, but makes no span unless its start has one.
    return without_kind(fields, mapping) if event.kind is None else None
