"""This describes Codex to the installer, `status` and the worker."""

from collections.abc import Sequence
from pathlib import Path

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.extension.live import Conflict, Follower, InstallLevel, Live
from otel_bridge.extension.versions import AgentProgram
from otel_bridge.install.programs import find_programs
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.codex.files.paths import codex_home
from otel_bridge.sources.codex.live.conflicts import conflicts_of
from otel_bridge.sources.codex.live.follower import CodexFollower
from otel_bridge.sources.codex.live.hook_file import COMPATIBILITY, HOOK_STYLE, CodexHookFile
from otel_bridge.sources.codex.live.redaction import redact
from otel_bridge.sources.codex.live.single_run import CodexRun

_HOOK_FILE = "hooks.json"


class CodexLive(Live):
    """Traces Codex through the command hooks in its `hooks.json`, and through its rollouts."""

    name = HOOK_STYLE.agent
    title = "Codex"
    start_events = ("SessionStart", "UserPromptSubmit")
    trace_fields = ("turn_id",)
    compatibility = COMPATIBILITY
    why_no_shared_wrapping = "Codex would skip them for each colleague who has not trusted their new text"

    def hook_paths(self) -> dict[InstallLevel, Path]:
        return {InstallLevel.USER: codex_home() / _HOOK_FILE, InstallLevel.PROJECT: Path.cwd() / ".codex" / _HOOK_FILE}

    def open_hook_file(self, path: Path) -> CodexHookFile:
        return CodexHookFile(path)

    def programs(self) -> list[AgentProgram]:
        return find_programs("codex")

    def redact(self, event: Record, policy: ContentPolicy) -> Record:
        return redact(event, policy)

    def follow(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> Follower:
        return CodexFollower(session_id, out, options, checkpoint)

    def run_support(self) -> CodexRun:
        return CodexRun()

    def conflicts(self, paths: Sequence[Path]) -> list[Conflict]:
        return [conflict for path in paths for conflict in conflicts_of(path)]

    def install_notes(self, path: Path) -> list[str]:
        file = self.open_hook_file(path)
        notes = []
        if file.hooks_with_other_trust():
            notes.append("A hook of yours differs from the one that you trusted, so it was not wrapped. See `/hooks`.")
        if self.is_shared(path):
            notes.append("Codex loads this file only in a project that you have trusted.")
            notes.append("Each colleague has to trust our hooks in `/hooks`, too.")
        return notes
