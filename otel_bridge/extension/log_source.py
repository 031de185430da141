"""A `LogSource` is a source whose files are read one after another by a single assembler."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from otel_bridge.extension.source import RecognisedFile, Source

if TYPE_CHECKING:
    from datetime import tzinfo

    from otel_bridge.assembly.assembler import Assembler, FileInfo, Options, Output
    from otel_bridge.extension.jobs import Job


class LogSource(Source):
    """This source has one format, and plans one job, because a session may go on in any of its files."""

    def __init__(self) -> None:
        self.formats = (self.name,)

    @abstractmethod
    def recognises(self, record: dict[str, Any]) -> bool:
        """Say whether a JSON object is a record of this source."""

    @abstractmethod
    def assembler(self, out: "Output", options: "Options") -> "Assembler":
        """Make the assembler that all files go through."""

    def order(self, file: "FileInfo") -> Any:
        """Return the key by which the files are sorted before they are read."""
        return file.path

    def format_of_record(self, record: dict[str, Any]) -> str | None:
        return self.name if self.recognises(record) else None

    def plan(self, files: Sequence[RecognisedFile], out: "Output", zone: "tzinfo | None") -> Sequence["Job"]:
        from otel_bridge.extension.log_job import plan_log_job

        return [plan_log_job(files, self.assembler, self.order, self.companions)]
