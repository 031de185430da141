"""This finds our plugin among those that Claude Code has installed. Its source is `plugin/` in the repository."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping
from otel_bridge.extension.live import ProvidedHooks
from otel_bridge.sources.claude_code.files.paths import claude_folder

_NAME = "otel-bridge"  # A team may offer it in a marketplace of its own, so the part after the `@` can be anything.
_HOOK_FILE = Path("hooks", "hooks.json")


class _Copy(msgspec.Struct, rename="camel"):
    install_path: str
    project_path: str = ""


class _InstalledPlugins(msgspec.Struct):
    plugins: dict[str, list[_Copy]]


def enabled_plugins(settings: Iterable[Record]) -> Iterator[ProvidedHooks]:
    """Yield the hooks of our plugin if it is installed and enabled here. Later settings override earlier ones."""
    switches: Record = {}
    for values in settings:
        switches |= mapping(values, "enabledPlugins")
    for plugin, copies in _installed_plugins().items():
        if plugin.partition("@")[0] != _NAME or not switches.get(plugin) or not copies:
            continue
        for_this_project = [copy for copy in copies if copy.project_path == os.getcwd()]
        copy = (for_this_project or copies)[0]
        yield ProvidedHooks(Path(copy.install_path) / _HOOK_FILE, plugin)


def _installed_plugins() -> dict[str, list[_Copy]]:
    folder = Path(os.environ.get("CLAUDE_CODE_PLUGIN_CACHE_DIR") or claude_folder() / "plugins")
    try:
        return msgspec.json.decode((folder / "installed_plugins.json").read_bytes(), type=_InstalledPlugins).plugins
    except (OSError, msgspec.DecodeError):
        return {}
