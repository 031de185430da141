"""This describes OpenCode to the installer, `status` and the worker."""

import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import msgspec

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.extension.live import Conflict, EventIdentity, Follower, InstallLevel, Live, UnusableEvent
from otel_bridge.install.plugin_file import PluginFile
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.opencode.assembly.events import BUSY, PluginEvent
from otel_bridge.sources.opencode.assembly.records import SERVICE
from otel_bridge.sources.opencode.files.paths import DATABASE_VARIABLE, config_folder
from otel_bridge.sources.opencode.live.follower import OpenCodeFollower
from otel_bridge.sources.opencode.live.single_run import OpenCodeRun

_PLUGIN_PATH = Path("plugins", "otel-bridge.js")


class OpenCodeLive(Live):
    """Traces OpenCode through a plugin in one of its configuration folders."""

    name = SERVICE
    title = "OpenCode"
    start_events = (BUSY,)
    hookless_sessions = "OpenCode loads no plugin with --pure"

    def hook_paths(self) -> dict[InstallLevel, Path]:
        return {
            InstallLevel.USER: config_folder() / _PLUGIN_PATH,
            InstallLevel.PROJECT: Path.cwd() / ".opencode" / _PLUGIN_PATH,
        }

    def open_hook_file(self, path: Path) -> PluginFile:
        template = resources.files(__package__).joinpath("plugin.js").read_text("utf-8")
        return PluginFile(path, self.name, template)

    def identify(self, payload: Record) -> EventIdentity:
        if "data_folder" not in payload:
            raise UnusableEvent("not from our plugin, through a hook that is meant for OpenCode")
        return super().identify(payload)

    def redact(self, event: Record, policy: ContentPolicy) -> Record:
        return event | {"payload": msgspec.to_builtins(msgspec.convert(event["payload"], PluginEvent))}

    def follow(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> Follower:
        return OpenCodeFollower(session_id, out, options, checkpoint)

    def run_support(self) -> OpenCodeRun:
        return OpenCodeRun(self.open_hook_file)

    def conflicts(self, paths: Sequence[Path]) -> list[Conflict]:
        found = [conflict for path in paths for conflict in self.open_hook_file(path).conflicts()]
        if paths and os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            found.append(Conflict("Unset OPENCODE_PURE, with which OpenCode loads no plugin.", stops_tracing=True))
        if paths and os.environ.get(DATABASE_VARIABLE) == ":memory:":
            message = "Unset OPENCODE_DB=:memory:, with which OpenCode stores nothing that could be traced."
            found.append(Conflict(message, stops_tracing=True))
        return found

    def install_notes(self, path: Path) -> list[str]:
        notes = ["OpenCode loads plugins as it starts, so restart any that is running."]
        if path.parent.name not in ("plugin", "plugins"):
            notes.append(f"It loads this one only if `plugin` in its configuration lists {path.as_uri()}.")
        return notes
