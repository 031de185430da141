"""This is all that the rest of the program knows of Gemini CLI."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.sources.gemini_cli.files import paths

if TYPE_CHECKING:
    from datetime import tzinfo
    from pathlib import Path

    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.extension.live import Live

SESSION = "gemini-cli"
HOOK_LOG = "gemini-hooks"


class GeminiCliSource(Source):
    """Describes Gemini CLI to the rest of the program."""

    name = "gemini-cli"
    title = "Gemini CLI"
    formats = (SESSION, HOOK_LOG)
    is_agent = True
    marker_variables = ("GEMINI_CLI", "GEMINI_PROJECT_DIR")  # The first is set for commands, the second for hooks.

    def format_of_path(self, path: str) -> str | None:
        # An older file is one large document, so none is parsed just to recognise it.
        if not paths.project_folder_of(os.path.abspath(path)):
            return None
        if paths.is_subagent_in_history(path):
            return SESSION
        from otel_bridge.sources.gemini_cli.files.headers import read_header

        return SESSION if read_header(path).project_hash else None

    def format_of_record(self, record: dict[str, Any]) -> str | None:
        from otel_bridge.assembly.fields import objects
        from otel_bridge.assembly.hook_envelopes import find_payload
        from otel_bridge.assembly.hook_senders import sender_of

        if "sessionId" in record and "projectHash" in record:
            is_qwen = any(message.get("type") == "qwen" for message in objects(record, "messages"))
            return None if is_qwen else SESSION
        if record.get("type") == "gemini" and "id" in record and "timestamp" in record:
            return SESSION
        sender = sender_of(find_payload(record) or {})
        return HOOK_LOG if sender is not None and sender.name == self.name else None

    def plan(self, files: Sequence[RecognisedFile], out: "Output", zone: "tzinfo | None") -> Sequence["Job"]:
        from otel_bridge.sources.gemini_cli.files.session_job import plan_sessions

        sessions = [found for found in files if found.format == SESSION]
        hook_logs = [found.file for found in files if found.format == HOOK_LOG]
        return plan_sessions(sessions, hook_logs, out)

    def skips(self, path: str) -> bool:
        return paths.is_no_session(path)

    def read_with(self, path: str) -> Sequence[str]:
        if not paths.project_folder_of(os.path.abspath(path)):
            return []
        from otel_bridge.sources.gemini_cli.files.headers import read_header

        session_id = read_header(path).session_id
        return [paths.subagents_folder(path, session_id)] if session_id.replace("-", "").isalnum() else []

    def group_of(self, path: str) -> str | None:
        return paths.project_folder_of(os.path.abspath(path)) if ".gemini" in path else None

    def history(self) -> list["Path"]:
        return paths.history_folders()

    def folder_variables(self, folder: "Path") -> dict[str, str]:
        from otel_bridge.sources.gemini_cli.files.dotenv import dotenv_variables

        return dotenv_variables(folder)

    def live(self) -> "Live":
        from otel_bridge.sources.gemini_cli.live.agent import GeminiLive

        return GeminiLive()


SOURCE = GeminiCliSource()
