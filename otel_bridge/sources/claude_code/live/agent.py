"""This describes Claude Code to the installer, `status` and the worker."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.extension.live import (
    Conflict,
    EventIdentity,
    Follower,
    InstallLevel,
    Live,
    ProvidedHooks,
    UnusableEvent,
)
from otel_bridge.extension.versions import AgentProgram
from otel_bridge.install.json_hooks import JsonHookFile
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.settings.folders import HOME_VARIABLE
from otel_bridge.sources.claude_code.files.paths import claude_folder
from otel_bridge.sources.claude_code.live.conflicts import find_conflicts, is_managed, managed_files, settings_in
from otel_bridge.sources.claude_code.live.follower import ClaudeCodeFollower
from otel_bridge.sources.claude_code.live.hooks import COMPATIBILITY, HOOK_STYLE
from otel_bridge.sources.claude_code.live.plugin import enabled_plugins
from otel_bridge.sources.claude_code.live.programs import installed_programs
from otel_bridge.sources.claude_code.live.redaction import redact
from otel_bridge.sources.claude_code.live.single_run import ClaudeCodeRun

_SDK_ARGUMENT = "stream-json"  # with which the Agent SDK starts the CLI


class ClaudeCodeLive(Live):
    """Traces Claude Code through the command hooks in its settings files, and through its transcripts."""

    name = HOOK_STYLE.agent
    title = "Claude Code"
    start_events = ("SessionStart", "UserPromptSubmit")
    trace_fields = ("agent_id", "prompt_id")
    compatibility = COMPATIBILITY
    hookless_sessions = "Claude Code runs none of our hooks with --bare, --safe-mode or --restricted"

    def hook_paths(self) -> dict[InstallLevel, Path]:
        project = Path.cwd() / ".claude"
        return {
            InstallLevel.USER: claude_folder() / "settings.json",
            InstallLevel.PROJECT: project / "settings.json",
            InstallLevel.LOCAL: project / "settings.local.json",
        }

    def provided_hooks(self) -> list[ProvidedHooks]:
        settings = map(settings_in, [*self.hook_paths().values(), *managed_files()])
        return [*map(ProvidedHooks, managed_files()), *enabled_plugins(settings)]

    def session_variables(self) -> dict[str, str]:
        variables: dict[str, str] = {}
        for path in [self.hook_paths()[InstallLevel.USER], *managed_files()]:
            variables |= {name: str(value) for name, value in mapping(settings_in(path), "env").items()}
        return variables

    def open_hook_file(self, path: Path) -> JsonHookFile:
        return JsonHookFile(path, HOOK_STYLE)

    def programs(self) -> list[AgentProgram]:
        return installed_programs()

    def is_shared(self, path: Path) -> bool:
        return is_managed(path) or super().is_shared(path)

    def identify(self, payload: Record) -> EventIdentity:
        # Agents that run Claude Code's hooks, such as that of VS Code, add a time. Claude Code itself does not.
        transcript = PureWindowsPath(text(payload, "transcript_path"))  # This kind of path takes both separators.
        if "timestamp" in payload and not transcript.match("projects/*/*.jsonl"):
            raise UnusableEvent("from another agent, through a hook that is meant for Claude Code")
        return super().identify(payload)

    def redact(self, event: Record, policy: ContentPolicy) -> Record:
        return redact(event, policy)

    def follow(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> Follower:
        return ClaudeCodeFollower(session_id, out, options, checkpoint)

    def is_sdk_child(self, command_line: Sequence[str]) -> bool:
        return _SDK_ARGUMENT in command_line

    def run_support(self) -> ClaudeCodeRun:
        return ClaudeCodeRun()

    def conflicts(self, paths: Sequence[Path]) -> list[Conflict]:
        plugins = [plugin for path, plugin in self.provided_hooks() if plugin and path in paths]
        return find_conflicts(paths, list(self.hook_paths().values()), plugins)

    def install_notes(self, path: Path) -> list[str]:
        if not os.environ.get(HOME_VARIABLE) or HOME_VARIABLE in mapping(settings_in(path), "env"):
            return []
        return [
            f"Hooks that use `otel-bridge wrap` or the decorator need {HOME_VARIABLE} in Claude Code's environment."
        ]
