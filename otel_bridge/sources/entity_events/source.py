"""Describes this source to the rest of the program."""

from otel_bridge.assembly.assembler import Format
from otel_bridge.sources.entity_events.assembly.assembler import EntityAssembler
from otel_bridge.sources.entity_events.assembly.events import is_event

FORMAT = Format(is_event, EntityAssembler, order=lambda file: (str(file.first.get("timestamp")), file.path))
