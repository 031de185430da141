"""This source reads Claude Code's transcripts, headless output and hook logs, and traces it while it runs."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.sources.claude_code.files import paths

if TYPE_CHECKING:
    from datetime import tzinfo
    from pathlib import Path

    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.extension.live import Live

TRANSCRIPT = "claude-code"
STREAM = "claude-stream"
HOOK_LOG = "claude-hooks"


class ClaudeCodeSource(Source):
    """Describes Claude Code to the rest of the program."""

    name = "claude-code"
    title = "Claude Code"
    formats = (TRANSCRIPT, STREAM, HOOK_LOG)
    is_agent = True

    def format_of_path(self, path: str) -> str | None:
        # A history has thousands of subagent files, so none is opened just to recognise it.
        return TRANSCRIPT if paths.subagent_by_path(path) else None

    def format_of_record(self, record: dict[str, Any]) -> str | None:
        from otel_bridge.sources.claude_code.assembly.hook_events import is_hook_event
        from otel_bridge.sources.claude_code.assembly.rows import is_row
        from otel_bridge.sources.claude_code.assembly.stream_messages import is_stream_message

        if is_stream_message(record):
            return STREAM
        if is_row(record):
            return TRANSCRIPT
        if is_hook_event(record):
            return HOOK_LOG
        return None

    def plan(self, files: Sequence[RecognisedFile], out: "Output", zone: "tzinfo | None") -> Sequence["Job"]:
        from otel_bridge.sources.claude_code.files.families import plan_sessions

        transcripts = [found.file for found in files if found.format == TRANSCRIPT]
        hook_logs = [found.file for found in files if found.format == HOOK_LOG]
        streams = [found.file for found in files if found.format == STREAM]
        return plan_sessions(transcripts, streams, hook_logs, out, zone)

    def skips(self, path: str) -> bool:
        return paths.is_no_log(path)

    def read_with(self, path: str) -> Sequence[str]:
        return [paths.subagents_folder(path)]

    def group_of(self, path: str) -> str | None:
        # Sessions that share history, and the subagents of each, lie in one project's folder.
        return paths.project_folder_of(os.path.abspath(path))

    def history(self) -> list["Path"]:
        from otel_bridge.sources.claude_code.files.histories import history_folders

        return history_folders()

    def folder_variables(self, folder: "Path") -> dict[str, str]:
        from otel_bridge.sources.claude_code.files.project_variables import project_variables

        return project_variables(folder)

    def live(self) -> "Live":
        from otel_bridge.sources.claude_code.live.agent import ClaudeCodeLive

        return ClaudeCodeLive()


SOURCE = ClaudeCodeSource()
