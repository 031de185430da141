"""This source reads recorded AG-UI streams, each with the request that caused it."""

import os
from typing import TYPE_CHECKING, Any

from otel_bridge.extension.log_source import LogSource

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Assembler, FileInfo, Options, Output


class AgUiSource(LogSource):
    """Describes AG-UI to the rest of the program."""

    name = "ag-ui"
    title = "AG-UI"

    def recognises(self, record: dict[str, Any]) -> bool:
        from otel_bridge.sources.ag_ui.assembly.events import is_event

        return is_event(record)

    def assembler(self, out: "Output", options: "Options") -> "Assembler":
        from otel_bridge.sources.ag_ui.assembly.recordings import RecordingAssembler

        return RecordingAssembler(out, options)

    def order(self, file: "FileInfo") -> Any:
        from otel_bridge.sources.ag_ui.assembly.recordings import file_order

        return file_order(file)

    def companions(self, path: str) -> list[str]:
        from otel_bridge.sources.ag_ui.assembly.companions import report_files, request_files

        folder, name = os.path.split(path)
        return [os.path.join(folder, other) for other in request_files(name) + report_files(name) if other != name]

    def format_of_empty_file(self, path: str) -> str | None:
        """Take an empty response whose client has reported on it. That is a request which failed before any event."""
        from otel_bridge.files.records import first_records
        from otel_bridge.sources.ag_ui.assembly.client_report import read_client_report
        from otel_bridge.sources.ag_ui.assembly.companions import report_files

        folder, name = os.path.split(path)
        for report in report_files(name):
            if any(read_client_report(record) for record in first_records(os.path.join(folder, report), 1)):
                return self.name
        return None


SOURCE = AgUiSource()
