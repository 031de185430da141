"""Take the hooks of otel-bridge out of an agent's settings, and restore the hooks that were wrapped."""

from argparse import ArgumentParser, Namespace

from otel_bridge.cli.hook_arguments import add_hook_file_arguments, agent_flag, chosen_hook_files
from otel_bridge.cli.messages import say
from otel_bridge.install.changes import HookChange, apply_change, plan_uninstall
from otel_bridge.install.inventory import installed_files
from otel_bridge.settings.folders import state_folder
from otel_bridge.views.text import counted


def add_arguments(parser: ArgumentParser) -> None:
    add_hook_file_arguments(parser)


def run(arguments: Namespace) -> int:
    state = state_folder()
    changes = [plan_uninstall(live, path) for live, path in chosen_hook_files(arguments)]
    for change in changes:
        if arguments.dry_run:
            _describe(change, remove="Would remove", restore="Would restore")
        else:
            apply_change(change, state)
            _describe(change, remove="Removed", restore="Restored")

    changed_paths = {change.path for change in changes}
    for agent, paths in installed_files(state).items():
        for path in paths:
            if path not in changed_paths and path.exists():
                command = f"otel-bridge uninstall{agent_flag(agent)} --settings FILE"
                say(f"The hooks were also installed in {path}; `{command}` takes them out there.")
    for change in changes:
        for _, plugin in change.live.provided_hooks():
            if plugin:
                say(f"The plugin {plugin} still traces {change.live.title}. Remove it in {change.live.title} itself.")
    return 0


def _describe(change: HookChange, *, remove: str, restore: str) -> None:
    """Say what happens to one file, with these verbs."""
    if change.before.ours:
        say(f"{remove} {counted(change.before.ours, 'hook')} from {change.path}.")
    if change.before.wrapped:
        say(f"{restore} {counted(change.before.wrapped, 'wrapped hook')} in {change.path}.")
    if not change.edits:
        say(f"{change.path} has no hooks of otel-bridge.")
