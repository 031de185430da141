"""This finds what keeps Gemini CLI from running our hooks: its settings, a distrusted folder, or Windows."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, sequence
from otel_bridge.extension.live import Conflict
from otel_bridge.install.json_hooks import JsonHookFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.gemini_cli.files.paths import gemini_folder
from otel_bridge.sources.gemini_cli.live.hooks import HOOK_NAME, HOOK_STYLE

_SYSTEM_FOLDER = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"

SettingsByFile = dict[Path, Record]  # a later file overrides an earlier one


def find_conflicts(usual: Sequence[Path]) -> list[Conflict]:
    """Check the system's settings and the `usual` files, which come in the order of their precedence."""
    if sys.platform == "win32":
        message = "On Windows, Gemini CLI runs hooks in PowerShell, where ours do not work. Use `otel-bridge import`."
        return [Conflict(message, stops_tracing=True, prevents_install=True)]

    system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or Path(_SYSTEM_FOLDER, "settings.json"))
    defaults = Path(os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.with_name("system-defaults.json"))
    files = {path: _settings_in(path) for path in (defaults, *usual, system)}
    conflicts = [Conflict(message, stops_tracing=True) for message in _silencers(files)]
    conflicts += [Conflict(message, stops_tracing=False) for message in _warnings(files)]
    return conflicts


def _silencers(files: SettingsByFile) -> Iterator[str]:
    path, is_enabled = _deciding(files, "hooksConfig", "enabled")
    if is_enabled is False:
        yield f"hooksConfig.enabled is false in {path}, so no hook runs."
    for path, settings in files.items():
        if HOOK_NAME in sequence(mapping(settings, "hooksConfig"), "disabled"):
            yield f"hooksConfig.disabled in {path} lists our hooks. Type `/hooks enable {HOOK_NAME}` in Gemini CLI."


def _warnings(files: SettingsByFile) -> Iterator[str]:
    path, sandbox = _deciding(files, "tools", "sandbox")
    if (
        sandbox is True
        or (isinstance(sandbox, str) and sandbox)
        or (isinstance(sandbox, dict) and sandbox.get("enabled"))
    ):
        yield f"tools.sandbox is set in {path}. Our hooks do not work in a sandbox, but `otel-bridge import` does."
    if _deciding(files, "security", "folderTrust", "enabled")[1] is not False and _is_distrusted(Path.cwd()):
        yield "Gemini CLI is told not to trust this folder, so it runs no hooks here. `/permissions` changes that."
    if _deciding(files, "telemetry", "enabled")[1] is True and _deciding(files, "telemetry", "traces")[1] is True:
        yield "Gemini CLI's own trace export is on, so its calls show twice. Set telemetry.traces to false."


def _is_distrusted(folder: Path) -> bool:
    """Say whether the user has refused a folder. Of one that no rule covers, the CLI asks when it starts."""
    if os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return False
    rules = _settings_in(
        Path(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or gemini_folder() / "trustedFolders.json")
    )
    for rule in sorted(rules, key=len, reverse=True):
        covered = Path(rule).parent if rules[rule] == "TRUST_PARENT" else Path(rule)
        if folder.is_relative_to(os.path.realpath(covered)):
            return bool(rules[rule] == "DO_NOT_TRUST")
    return False


def _deciding(files: SettingsByFile, *keys: str) -> tuple[Path | None, object]:
    """Return the last file that has a setting, with its value."""
    *sections, key = keys
    for path, settings in reversed(files.items()):
        for section in sections:
            settings = mapping(settings, section)
        if key in settings:
            return path, settings[key]
    return None, None


def _settings_in(path: Path) -> Record:
    try:
        return JsonHookFile(path, HOOK_STYLE).values
    except BridgeError:
        return {}
