"""Start and end events with parent ids, as the Abstractions framework and buses shaped like it emit them."""

from otel_bridge.sources.assembler import Format
from otel_bridge.sources.entity_events.assembler import EntityAssembler
from otel_bridge.sources.entity_events.events import is_event

FORMAT = Format(is_event, EntityAssembler, order=lambda file: (str(file.first.get("timestamp")), file.path))
