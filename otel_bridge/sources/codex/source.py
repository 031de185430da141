"""This describes Codex to the rest of the program."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.sources.codex.files import paths

if TYPE_CHECKING:
    from datetime import tzinfo
    from pathlib import Path

    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.extension.live import Live

ROLLOUT = "codex"
EXEC_STREAM = "codex-exec"
HOOK_LOG = "codex-hooks"

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "token_usage_record", "compacted")


class CodexSource(Source):
    """Reads the rollouts of Codex, the output of `codex exec --json`, and logs of its hook events."""

    name = "codex"
    title = "Codex"
    formats = (ROLLOUT, EXEC_STREAM, HOOK_LOG)
    is_agent = True

    def format_of_path(self, path: str) -> str | None:
        return ROLLOUT if paths.thread_of_path(path) else None

    def format_of_record(self, record: dict[str, Any]) -> str | None:
        from otel_bridge.sources.codex.assembly.exec_stream import is_exec_event
        from otel_bridge.sources.codex.assembly.headers import is_bare_header
        from otel_bridge.sources.codex.assembly.hook_events import is_hook_event

        if is_bare_header(record) or (record.get("type") in _LINE_TYPES and isinstance(record.get("payload"), dict)):
            return ROLLOUT
        if is_exec_event(record):
            return EXEC_STREAM
        return HOOK_LOG if is_hook_event(record) else None

    def plan(self, files: Sequence[RecognisedFile], out: "Output", zone: "tzinfo | None") -> Sequence["Job"]:
        from otel_bridge.sources.codex.files.planning import plan_sessions

        rollouts, streams, hook_logs = ([found for found in files if found.format == name] for name in self.formats)
        return plan_sessions(rollouts, streams, hook_logs, out, zone)

    def read_with(self, path: str) -> Sequence[str]:
        if not paths.thread_of_path(path):
            return ()
        from otel_bridge.sources.codex.files.rollouts import files_of_session

        return files_of_session(path)

    def history(self) -> list["Path"]:
        return [paths.codex_home() / paths.SESSIONS, paths.codex_home() / paths.ARCHIVED_SESSIONS]

    def live(self) -> "Live":
        from otel_bridge.sources.codex.live.agent import CodexLive

        return CodexLive()


SOURCE = CodexSource()
