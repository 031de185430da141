"""Add the hooks that trace Claude Code as it runs. Other hooks and settings stay as they are."""

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import suppress
from pathlib import Path

from otel_bridge.cli.arguments import add_delivery_arguments, flags_of, settings_of
from otel_bridge.cli.messages import say, warn
from otel_bridge.delivery.transport import probe
from otel_bridge.hook.launcher_files import write_launcher
from otel_bridge.install.hook_lines import is_ours, our_hook, unwrapped
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import HOME_VARIABLE, config_file
from otel_bridge.settings.save import config_changes, save_config
from otel_bridge.sources.claude_code.live.settings_file import ClaudeSettings, note_installed, usual_files
from otel_bridge.views.text import counted

PROBE_SECONDS = 2.5


def add_settings_arguments(parser: ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--settings", type=Path, metavar="FILE", help="this file (default: your user settings)")
    where.add_argument("--project", action="store_true", help=".claude/settings.json in this folder")
    where.add_argument("--local", action="store_true", help=".claude/settings.local.json in this folder")
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")


def chosen_settings(arguments: Namespace) -> ClaudeSettings:
    level = "project" if arguments.project else "local" if arguments.local else "user"
    return ClaudeSettings(arguments.settings or usual_files()[level])


def count_hooks(claude: ClaudeSettings, *, original: bool) -> Counter[str]:
    hooks = [hook for _, hook in claude.hooks(original=original)]
    return Counter(ours=sum(map(is_ours, hooks)), wrapped=sum(unwrapped(hook) != hook for hook in hooks))


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_arguments(parser)
    add_delivery_arguments(parser)
    parser.add_argument("--wrap-existing", action="store_true", help="make the file's own command hooks spans too")


def run(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    config = config_file()
    claude = chosen_settings(arguments)
    changes = config_changes(flags_of(arguments), config)
    claude.add_ours(settings.state, wrap_existing=arguments.wrap_existing)
    backup = None
    if not arguments.dry_run:
        try:
            write_launcher(settings.state, config)
        except OSError as error:
            raise BridgeError(f"cannot write to {settings.state}: {error.strerror}") from error
        if changes:
            save_config(changes, config)
        if claude.is_changed:
            backup = claude.save(settings.state)
        note_installed(settings.state, claude.path, installed=True)

    added = count_hooks(claude, original=False) - count_hooks(claude, original=True)
    add, wrap, update, save = (
        ("Would add", "Would wrap", "Would update", "Would change")
        if arguments.dry_run
        else ("Added", "Wrapped", "Updated", "Changed")
    )
    if added["ours"]:
        say(f"{add} {counted(added['ours'], 'hook')} to {claude.path}.")
        if arguments.dry_run:
            say(f"Each runs: {our_hook(settings.state)['command']}")
    if added["wrapped"]:
        say(f"{wrap} {counted(added['wrapped'], 'existing hook')} in {claude.path}.")
    if not added:
        say(f"{update} the hooks in {claude.path}." if claude.is_changed else f"{claude.path} has the hooks already.")
    if backup:
        say(f"The file as it was is kept as {backup}.")
    if changes:
        say(f"{save} {', '.join(changes)} in {config}.")
    for problem in conflicts(claude):
        warn(problem)
    if os.environ.get(HOME_VARIABLE) and HOME_VARIABLE not in _variables_in(claude):
        say(f"Hooks that use `otel-bridge wrap` or the decorator need {HOME_VARIABLE} in Claude Code's environment.")
    if arguments.dry_run:
        return 0
    say(f"New Claude Code sessions send traces to {settings.endpoint.name}, with content level {settings.content}.")
    if problem := probe(settings.endpoint, PROBE_SECONDS):
        warn(f"that endpoint does not take spans now ({problem}). They wait on disk until it does.")
    return 0


def conflicts(*chosen: ClaudeSettings) -> list[str]:
    """What in Claude Code's own settings gets in the way."""
    files = {claude.path: claude for claude in chosen}
    for path in usual_files().values():
        with suppress(BridgeError):
            files.setdefault(path, ClaudeSettings(path))
    found = [
        f"disableAllHooks is set in {path}, so no hook runs."
        for path, c in files.items()
        if c.values.get("disableAllHooks")
    ]
    variables: dict[str, object] = dict(os.environ)
    for claude in files.values():
        variables |= _variables_in(claude)
    is_on = str(variables.get("CLAUDE_CODE_ENABLE_TELEMETRY", "")).lower() in ("1", "true", "yes", "on")
    if is_on and variables.get("OTEL_TRACES_EXPORTER", "none") not in ("", "none"):
        found.append("Claude Code's own trace export is on, so each round shows twice. Set OTEL_TRACES_EXPORTER=none.")
    return found


def _variables_in(claude: ClaudeSettings) -> dict[str, object]:
    return variables if isinstance(variables := claude.values.get("env"), dict) else {}
