"""Take the hooks of otel-bridge out of Claude Code's settings, and restore the hooks that were wrapped."""

from argparse import ArgumentParser, Namespace

from otel_bridge.cli.install import add_settings_arguments, chosen_settings, count_hooks
from otel_bridge.cli.messages import say
from otel_bridge.settings.folders import state_folder
from otel_bridge.sources.claude_code.live.settings_file import installed_files, note_installed
from otel_bridge.views.text import counted


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_arguments(parser)


def run(arguments: Namespace) -> int:
    state = state_folder()
    claude = chosen_settings(arguments)
    found = count_hooks(claude, original=True)
    claude.remove_ours()
    if not arguments.dry_run:
        if claude.is_changed:
            claude.save(state)
        note_installed(state, claude.path, installed=False)
    remove, restore = ("Would remove", "Would restore") if arguments.dry_run else ("Removed", "Restored")
    if found["ours"]:
        say(f"{remove} {counted(found['ours'], 'hook')} from {claude.path}.")
    if found["wrapped"]:
        say(f"{restore} {counted(found['wrapped'], 'wrapped hook')} in {claude.path}.")
    if not claude.is_changed:
        say(f"{claude.path} has no hooks of otel-bridge.")
    for other in installed_files(state):
        if other != claude.path and other.exists():
            say(f"The hooks were also installed in {other}; --settings takes them out there.")
    return 0
