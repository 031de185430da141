"""Add the hooks that trace an agent as it runs. Other hooks and settings stay as they are."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from otel_bridge.cli.arguments import (
    ALL_AGENTS,
    add_delivery_arguments,
    command_environment,
    flags_of,
    require_endpoint,
)
from otel_bridge.cli.hook_arguments import (
    PROBE_SECONDS,
    add_hook_file_arguments,
    agent_flag,
    chosen_hook_files,
    live_agents,
)
from otel_bridge.cli.messages import say, warn
from otel_bridge.delivery.transport import probe
from otel_bridge.extension.live import InstallLevel
from otel_bridge.hook.launcher_files import write_launcher
from otel_bridge.hook.launcher_link import read_link
from otel_bridge.install.changes import HookChange, apply_change, plan_install
from otel_bridge.install.shared_launcher import link_after_install, shared_state
from otel_bridge.install.survey import fragile_hook_conflicts
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.config_file import heading_of
from otel_bridge.settings.folders import HOME_VARIABLE, config_file
from otel_bridge.settings.load import load_config, load_settings
from otel_bridge.settings.save import config_changes, project_name, save_config
from otel_bridge.views.text import counted, listed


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
            _advise(change, wrap_existing=arguments.wrap_existing)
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
        link_after_install(change.live, change.path, settings.state)
        _describe(change, add="Added", remove="Removed", wrap="Wrapped", update="Updated")
        for path, backup in backups.items():
            say(f"{path.name} as it was is kept as {backup}.")
        _advise(change, wrap_existing=arguments.wrap_existing)
    if new_config:
        say(f"Changed {', '.join(new_config)} in {place}.")

    titles = listed((change.live.title for change in changes), "and")
    sessions = f"New {titles} sessions in this project" if project else f"New {titles} sessions"
    say(f"{sessions} send traces to {settings.endpoint.address}, with content level {settings.content}.")
    if not project and (projects := load_config(config).projects):
        say(f"The tables of {counted(len(projects), 'project')} in {config} go before that.")
    if any(change.live.is_shared(change.path) for change in changes):
        _explain_sharing(settings.state)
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


def _advise(change: HookChange, *, wrap_existing: bool) -> None:
    if wrap_existing:
        _name_hooks_left_alone(change)
    fragile = fragile_hook_conflicts(change.live.open_hook_file(change.path))
    for conflict in [*change.live.conflicts([change.path]), *fragile]:
        warn(conflict.message)
    for note in change.live.install_notes(change.path):
        say(note)


def _name_hooks_left_alone(change: HookChange) -> None:
    """Name the hooks of the project in this folder that `--wrap-existing` has not wrapped, and say how to do so."""
    live = change.live
    paths = live.hook_paths()
    levels = {paths[level]: level for level in (InstallLevel.PROJECT, InstallLevel.LOCAL) if level in paths}
    for path in dict.fromkeys([change.path, *levels]):
        try:
            number = live.open_hook_file(path).wrappable_hooks()
        except BridgeError:
            continue  # `status` says what is wrong with that file.
        if not number:
            continue
        left_alone = f"Left alone {counted(number, 'hook')} in {path}"
        if live.is_shared(path) and live.why_no_shared_wrapping:
            say(f"{left_alone}. If they were wrapped, {live.why_no_shared_wrapping}.")
        elif path != change.path:
            command = f"otel-bridge install{agent_flag(live.name)} --{levels[path]} --wrap-existing"
            say(f"{left_alone}. To make those spans too, run `{command}`.")


def _explain_sharing(state: Path) -> None:
    say("These hooks trace for everyone who has otel-bridge, to the endpoint in that person's own settings.")
    used = shared_state(live_agents([ALL_AGENTS]))
    link = read_link()
    if used.resolve() != state.resolve():
        warn(f"on this machine they use the state folder {used} and its settings, as an earlier `install` chose.")
    elif os.environ.get(HOME_VARIABLE) and (link is None or link.state != state):
        warn(f"on this machine they use these settings only if the agent is started with the same {HOME_VARIABLE}.")
