"""This finds what keeps Claude Code from running our hooks: its settings, its variables, or the lack of a shell."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping
from otel_bridge.extension.live import Conflict
from otel_bridge.install.json_hooks import JsonHookFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.claude_code.files.paths import claude_folder
from otel_bridge.sources.claude_code.live.hooks import HOOK_STYLE

_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
MANAGED_FOLDER = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))

_TRUE_WORDS = ("1", "true", "yes", "on")
_HOOKLESS_MODES = {"CLAUDE_CODE_SIMPLE": "--bare", "CLAUDE_CODE_SAFE_MODE": "--safe-mode"}
_GIT_BASH_VARIABLE = "CLAUDE_CODE_GIT_BASH_PATH"
_GIT_FOLDERS = ("C:/Program Files/Git", "C:/Program Files (x86)/Git")

SettingsByFile = dict[Path, Record]  # a later file overrides an earlier one


def find_conflicts(ours: Sequence[Path], usual: Sequence[Path], plugins: Sequence[str]) -> list[Conflict]:
    """Check the files that have our hooks, and the `usual` ones, which come in the order of their precedence.

    `plugins` names those among the files that belong to a plugin.
    """
    managed = {path: settings_in(path) for path in managed_files()}
    others = [path for path in ours if path not in usual and path not in managed]
    ordinary = {path: settings_in(path) for path in [*usual, *others]}
    variables: Record = dict(os.environ)
    for settings in (ordinary | managed).values():
        variables |= mapping(settings, "env")

    # Only managed settings can silence the hooks that an administrator has installed there, or has enabled as a plugin.
    is_required = any(mapping(values, "enabledPlugins").get(name) for values in managed.values() for name in plugins)
    if is_required or any(path in managed for path in ours):
        silencers = list(_disabling(managed))
    else:
        silencers = list(_locking(managed, has_plugin=bool(plugins)))
        silencers += _disabling({path: ordinary[path] for path in usual} | managed)
        for path in others:
            silencers += _disabling({path: ordinary[path]})
        silencers += _hookless_modes(variables)
    conflicts = [Conflict(message, stops_tracing=True) for message in silencers]

    if sys.platform == "win32" and not _has_git_bash(variables):
        message = (
            "Claude Code finds no Git Bash, so it would run our hooks in PowerShell, where they do not work. "
            f"Install Git for Windows, or name its bash.exe in {_GIT_BASH_VARIABLE}."
        )
        conflicts.append(Conflict(message, stops_tracing=True, prevents_install=True))
    exports_traces = variables.get("OTEL_TRACES_EXPORTER", "") not in ("", "none")
    if exports_traces and _is_on(variables, "CLAUDE_CODE_ENABLE_TELEMETRY"):
        message = "Claude Code's own trace export is on, so each round shows twice. Set OTEL_TRACES_EXPORTER=none."
        conflicts.append(Conflict(message, stops_tracing=False))
    return conflicts


def settings_in(path: Path) -> Record:
    """Return the settings in a file. One that cannot be used has none, for Claude Code as for us."""
    try:
        return JsonHookFile(path, HOOK_STYLE).values
    except BridgeError:
        return {}


def is_managed(path: Path) -> bool:
    """Say whether a file is one of managed settings, also if it is still to be copied to their folder."""
    return path.name == "managed-settings.json" or path.parent.name == "managed-settings.d"


def managed_files() -> list[Path]:
    """Return the files of managed settings, in the order of their precedence."""
    additions = sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))
    from_server = claude_folder() / "remote-settings.json"  # Claude Code's copy of an organisation's settings
    return [MANAGED_FOLDER / "managed-settings.json", *additions, from_server]


def _disabling(files: SettingsByFile) -> Iterator[str]:
    for path, value in _deciding(files, "disableAllHooks"):
        if value:
            yield f"disableAllHooks is set in {path}, so no hook runs."


def _locking(managed: SettingsByFile, *, has_plugin: bool) -> Iterator[str]:
    result = "so Claude Code ignores our hooks. Ask your administrator, or use `otel-bridge import`."
    for path, value in _deciding(managed, "allowManagedHooksOnly"):
        if value is True:
            yield f"allowManagedHooksOnly is set in {path}, {result}"
    if has_plugin:
        return
    for path, value in _deciding(managed, "strictPluginOnlyCustomization"):
        if value is True or (isinstance(value, list) and "hooks" in value):
            yield f"strictPluginOnlyCustomization is set in {path}, {result}"


def _deciding(files: SettingsByFile, key: str) -> list[tuple[Path, object]]:
    """Return the last file that has the key, with its value, or nothing."""
    return [(path, settings[key]) for path, settings in files.items() if key in settings][-1:]


def _hookless_modes(variables: Record) -> Iterator[str]:
    for name, flag in _HOOKLESS_MODES.items():
        if _is_on(variables, name):
            yield f"{name} is set, so Claude Code runs no hooks, as with {flag}."


def _is_on(variables: Record, name: str) -> bool:
    return str(variables.get(name, "")).lower() in _TRUE_WORDS


def _has_git_bash(variables: Record) -> bool:
    """Look where Claude Code looks. Any other `bash` on the PATH, such as that of WSL, does not count."""
    folders = [Path(folder) for folder in _GIT_FOLDERS]
    if git := shutil.which("git"):
        folders.append(Path(git).parent.parent)
    candidates = [folder / "bin" / "bash.exe" for folder in folders]
    candidates.append(Path(str(variables.get(_GIT_BASH_VARIABLE, ""))))
    return any(map(os.path.isfile, candidates))
