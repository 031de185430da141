"""This source reads logs of claude-mpm's events."""

from typing import TYPE_CHECKING, Any

from otel_bridge.extension.log_source import LogSource

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Assembler, FileInfo, Options, Output


class ClaudeMpmSource(LogSource):
    """Describes claude-mpm to the rest of the program."""

    name = "claude-mpm"
    title = "claude-mpm"

    def recognises(self, record: dict[str, Any]) -> bool:
        from otel_bridge.sources.claude_mpm.assembly.envelopes import is_event

        return is_event(record)

    def assembler(self, out: "Output", options: "Options") -> "Assembler":
        from otel_bridge.sources.claude_mpm.assembly.assembler import MpmAssembler

        return MpmAssembler(out, options)

    def order(self, file: "FileInfo") -> Any:
        from otel_bridge.sources.claude_mpm.assembly.envelopes import first_time

        return first_time(file.first), file.path


SOURCE = ClaudeMpmSource()
