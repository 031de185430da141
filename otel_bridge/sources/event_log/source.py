"""This source reads any event log: one in the plain shape, or one that a mapping describes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from otel_bridge.extension.log_source import LogSource
from otel_bridge.extension.source import RecognisedFile, Source

if TYPE_CHECKING:
    from datetime import tzinfo

    from otel_bridge.assembly.assembler import Assembler, Options, Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.sources.event_log.assembly.mapping import LogMapping


class EventLogSource(LogSource):
    """Describes event logs to the rest of the program. Without a mapping, it reads the plain shape."""

    name = "event-log"
    title = "event logs"

    def __init__(self, mapping: "LogMapping | None" = None) -> None:
        super().__init__()
        self._given_mapping = mapping

    def recognises(self, record: dict[str, Any]) -> bool:
        if "kind" not in record:
            return False
        from otel_bridge.sources.event_log.assembly.mapping import TIME_FIELDS, WORDS

        return record["kind"] in WORDS["kind"] and any(name in record for name in TIME_FIELDS)

    def with_mapping(self, path: str) -> Source:
        from otel_bridge.sources.event_log.mapping_file import load_mapping

        return EventLogSource(load_mapping(path))

    def plan(self, files: Sequence[RecognisedFile], out: "Output", zone: "tzinfo | None") -> Sequence["Job"]:
        from otel_bridge.sources.event_log.probe import require_an_event

        # A file that was recognised is no mistake of the user's, and must not keep the others from being read.
        if self._given_mapping is not None or not any(self.recognises(each.first) for each in files):
            require_an_event([each.file for each in files], self._mapping(), zone)
        return super().plan(files, out, zone)

    def assembler(self, out: "Output", options: "Options") -> "Assembler":
        from otel_bridge.sources.event_log.assembly.assembler import EventLogAssembler

        return EventLogAssembler(out, options, self._mapping())

    def _mapping(self) -> "LogMapping":
        from otel_bridge.sources.event_log.assembly.mapping import LogMapping

        return self._given_mapping or LogMapping()


SOURCE = EventLogSource()
