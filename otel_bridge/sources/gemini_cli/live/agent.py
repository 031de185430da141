"""This describes Gemini CLI to the installer, `status` and the worker."""

from collections.abc import Sequence
from pathlib import Path

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_senders import sender_of
from otel_bridge.extension.live import Conflict, EventIdentity, Follower, InstallLevel, Live, UnusableEvent
from otel_bridge.extension.versions import AgentProgram
from otel_bridge.install.json_hooks import JsonHookFile
from otel_bridge.install.programs import find_programs
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.gemini_cli.files.paths import gemini_folder
from otel_bridge.sources.gemini_cli.live.conflicts import find_conflicts
from otel_bridge.sources.gemini_cli.live.follower import GeminiFollower
from otel_bridge.sources.gemini_cli.live.hooks import COMPATIBILITY, HOOK_STYLE
from otel_bridge.sources.gemini_cli.live.redaction import redact
from otel_bridge.sources.gemini_cli.live.single_run import GeminiRun


class GeminiLive(Live):
    """Traces Gemini CLI through the command hooks in its settings files, and through its session files."""

    name = HOOK_STYLE.agent
    title = "Gemini CLI"
    start_events = ("SessionStart", "BeforeAgent")
    compatibility = COMPATIBILITY
    hookless_sessions = "Gemini CLI runs none of our hooks in a folder that it does not trust, or with --sandbox"

    def hook_paths(self) -> dict[InstallLevel, Path]:
        return {
            InstallLevel.USER: gemini_folder() / "settings.json",
            InstallLevel.PROJECT: Path.cwd() / ".gemini" / "settings.json",
        }

    def open_hook_file(self, path: Path) -> JsonHookFile:
        return JsonHookFile(path, HOOK_STYLE)

    def programs(self) -> list[AgentProgram]:
        return find_programs("gemini")

    def identify(self, payload: Record) -> EventIdentity:
        identity = super().identify(payload)
        # A session's first and last event have no file to name if the CLI has not made its chat yet.
        if sender_of(payload) is None and (text(payload, "transcript_path") or not text(payload, "timestamp")):
            raise UnusableEvent(f"from another agent, through a hook that is meant for {self.title}")
        return identity

    def redact(self, event: Record, policy: ContentPolicy) -> Record:
        return redact(event, policy)

    def follow(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> Follower:
        return GeminiFollower(session_id, out, options, checkpoint)

    def run_support(self) -> GeminiRun:
        return GeminiRun()

    def conflicts(self, paths: Sequence[Path]) -> list[Conflict]:
        return find_conflicts(list(self.hook_paths().values())) if paths else []
