"""This source reads logs of the entity framework's events."""

from typing import TYPE_CHECKING, Any

from otel_bridge.extension.log_source import LogSource

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Assembler, FileInfo, Options, Output


class EntityEventSource(LogSource):
    """Describes entity events to the rest of the program."""

    name = "entity-events"
    title = "entity events"

    def recognises(self, record: dict[str, Any]) -> bool:
        from otel_bridge.sources.entity_events.assembly.events import is_event

        return is_event(record)

    def assembler(self, out: "Output", options: "Options") -> "Assembler":
        from otel_bridge.sources.entity_events.assembly.assembler import EntityAssembler

        return EntityAssembler(out, options)

    def order(self, file: "FileInfo") -> Any:
        return str(file.first.get("timestamp")), file.path


SOURCE = EntityEventSource()
