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
        from otel_bridge.sources.ag_ui.assembly.recordings import request_files

        folder, name = os.path.split(path)
        return [os.path.join(folder, request) for request in request_files(name) if request != name]


SOURCE = AgUiSource()
