"""This source reads round logs, in which a patched CLI writes down its requests and responses."""

from typing import TYPE_CHECKING, Any

from otel_bridge.extension.log_source import LogSource

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Assembler, FileInfo, Options, Output


class RoundLogSource(LogSource):
    """Describes round logs to the rest of the program."""

    name = "round-log"
    title = "round logs"

    def recognises(self, record: dict[str, Any]) -> bool:
        from otel_bridge.sources.round_log.assembly.lines import is_line

        return is_line(record)

    def assembler(self, out: "Output", options: "Options") -> "Assembler":
        from otel_bridge.sources.round_log.assembly.assembler import RoundLogAssembler

        return RoundLogAssembler(out, options)

    def order(self, file: "FileInfo") -> Any:
        from otel_bridge.sources.round_log.assembly.lines import first_time

        return first_time(file.first), file.path


SOURCE = RoundLogSource()
