"""Add the hooks that trace an agent as it runs. Other hooks and settings stay as they are."""

import os
from argparse import ArgumentParser, Namespace

from otel_bridge.cli.arguments import add_delivery_arguments, command_environment, flags_of, require_endpoint
from otel_bridge.cli.hook_arguments import PROBE_SECONDS, add_hook_file_arguments, chosen_hook_files
from otel_bridge.cli.messages import say, warn
from otel_bridge.delivery.transport import probe
from otel_bridge.hook.launcher_files import write_launcher
from otel_bridge.install.changes import HookChange, apply_change, plan_install
from otel_bridge.install.survey import fragile_hook_conflicts
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.config_file import heading_of
from otel_bridge.settings.folders import config_file
from otel_bridge.settings.load import load_config, load_settings
from otel_bridge.settings.save import config_changes, project_name, save_config
from otel_bridge.views.text import counted


def add_arguments(parser: ArgumentParser) -> None:
    add_hook_file_arguments(parser)
    add_delivery_arguments(parser)
    parser.add_argument("--wrap-existing", action="store_true", help="make the file's own command hooks spans too")


def run(arguments: Namespace) -> int:
    config = config_file()
    environment = command_environment()
    flags = flags_of(arguments)
    directory = os.getcwd() if arguments.local or arguments.project else ""
    settings = load_settings(environment, directory=directory, **flags)
    require_endpoint(settings)
    project = project_name(directory, config) if directory else ""
    place = f"{heading_of(project)} of {config}" if project else config
    new_config = config_changes(flags, environment, config, project)
    changes = []
    for live, path in chosen_hook_files(arguments):
        changes.append(plan_install(live, path, settings.state, wrap_existing=arguments.wrap_existing))

    if arguments.dry_run:
        for change in changes:
            _describe_plan(change)
            _advise(change)
        if new_config:
            say(f"Would change {', '.join(new_config)} in {place}.")
        return 0

    try:
        write_launcher(settings.state, config)
    except OSError as error:
        raise BridgeError(f"cannot write to {settings.state}: {error.strerror}") from error
    if new_config:
        save_config(new_config, config, project)
    for change in changes:
        backups = apply_change(change, settings.state)
        _describe(change, add="Added", remove="Removed", wrap="Wrapped", update="Updated")
        for path, backup in backups.items():
            say(f"{path.name} as it was is kept as {backup}.")
        _advise(change)
    if new_config:
        say(f"Changed {', '.join(new_config)} in {place}.")

    titles = " and ".join(change.live.title for change in changes)
    sessions = f"New {titles} sessions in this project" if project else f"New {titles} sessions"
    say(f"{sessions} send traces to {settings.endpoint.address}, with content level {settings.content}.")
    if not project and (projects := load_config(config).projects):
        say(f"The tables of {counted(len(projects), 'project')} in {config} go before that.")
    if problem := probe(settings.endpoint, PROBE_SECONDS):
        warn(f"that endpoint does not take spans now ({problem}). They wait on disk until it does.")
    return 0


def _describe_plan(change: HookChange) -> None:
    _describe(change, add="Would add", remove="Would remove", wrap="Would wrap", update="Would update")
    if change.after.ours > change.before.ours:
        say(f"Each runs: {' '.join(change.commands[-1])}")


def _describe(change: HookChange, *, add: str, remove: str, wrap: str, update: str) -> None:
    """Say what happens to one file, with these verbs."""
    added = change.after.ours - change.before.ours + len(change.dropped_events)
    wrapped = change.after.wrapped - change.before.wrapped
    if change.dropped_events:
        say(f"{remove} our hook on {', '.join(change.dropped_events)} from {change.path}.")
    if added > 0:
        say(f"{add} {counted(added, 'hook')} to {change.path}.")
    if wrapped:
        say(f"{wrap} {counted(wrapped, 'existing hook')} in {change.path}.")
    if not change.edits:
        say(f"{change.path} has the hooks already.")
    elif not added and not wrapped and not change.dropped_events:
        say(f"{update} the hooks in {change.path}.")
    if change.why_left_out:
        say(change.why_left_out)


def _advise(change: HookChange) -> None:
    fragile = fragile_hook_conflicts(change.live.open_hook_file(change.path))
    for conflict in [*change.live.conflicts([change.path]), *fragile]:
        warn(conflict.message)
    for note in change.live.install_notes(change.path):
        say(note)
