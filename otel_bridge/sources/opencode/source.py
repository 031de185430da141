"""This source reads OpenCode's database, the files of its older versions and its exports, and traces it as it runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.sources.opencode.files import paths

if TYPE_CHECKING:
    from datetime import tzinfo
    from pathlib import Path

    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.extension.live import Live
    from otel_bridge.files.discovery import InputFile

DATABASE = "opencode"
STORAGE = "opencode-storage"
EXPORT = "opencode-export"

_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


class OpenCodeSource(Source):
    """Describes OpenCode to the rest of the program."""

    name = "opencode"
    title = "OpenCode"
    formats = (DATABASE, STORAGE, EXPORT)
    is_agent = True

    def entries(self, file: "InputFile") -> Sequence["InputFile"] | None:
        storage = paths.storage_of(file.path)
        if storage is None and not file.named and not file.path.endswith(_DATABASE_SUFFIXES):
            return None

        from otel_bridge.files.opening import is_database

        if storage is None and not is_database(file.path):
            return None

        from otel_bridge.sources.opencode.files.session_entries import database_entries, storage_entry

        return database_entries(file) if storage is None else [storage_entry(file, storage)]

    def format_of_path(self, path: str) -> str | None:
        # A database that has given no entries is recognised too, so that the user learns what is wrong with it.
        if paths.is_database_entry(path) or paths.has_database_name(path):
            return DATABASE
        return STORAGE if paths.storage_of(path) else None

    def format_of_record(self, record: dict[str, Any]) -> str | None:
        info = record.get("info")
        is_export = isinstance(info, dict) and str(info.get("id")).startswith("ses") and "messages" in record
        return EXPORT if is_export else None

    def plan(self, files: Sequence[RecognisedFile], out: "Output", zone: "tzinfo | None") -> Sequence["Job"]:
        from otel_bridge.sources.opencode.files.planning import plan_families

        entries = [found.file for found in files if found.format == DATABASE]
        session_files = [found.file for found in files if found.format == STORAGE]
        exports = [found.file for found in files if found.format == EXPORT]
        return plan_families(entries, session_files, exports, out)

    def skips(self, path: str) -> bool:
        return paths.is_no_session(path)

    def history(self) -> list["Path"]:
        return paths.history_paths()

    def live(self) -> "Live":
        from otel_bridge.sources.opencode.live.agent import OpenCodeLive

        return OpenCodeLive()


SOURCE = OpenCodeSource()
