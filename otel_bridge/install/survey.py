"""This finds where an agent has our hooks, and whether the files that they need are there."""

from dataclasses import dataclass, field
from pathlib import Path

from otel_bridge.extension.live import Conflict, HookCounts, HookFile, Live
from otel_bridge.hook.launcher_files import HOOK, launcher_folder, missing_worker_files
from otel_bridge.install.compatibility import version_conflicts
from otel_bridge.install.hook_lines import SAFE_PREFIX, is_shared_command, needed_files
from otel_bridge.install.inventory import installed_files
from otel_bridge.model.errors import BridgeError


@dataclass(frozen=True, slots=True)
class Installation:
    """Describes one file that has hooks of ours."""

    path: Path
    counts: HookCounts
    other_state: Path | None  # the state folder that its hooks use, if that is not ours
    missing: list[Path]  # the files that its hooks need and that are gone
    remark: str
    is_shared: bool = False  # its hooks find the launcher of whoever runs them
    plugin: str = ""  # the plugin that has brought it


@dataclass(slots=True)
class HookSurvey:
    """Holds all that was found for one agent."""

    live: Live
    recorded: list[Path]  # the files that `install` has written to
    installations: list[Installation] = field(default_factory=list)
    unusable: dict[Path, str] = field(default_factory=dict)  # the reason, by file
    conflicts: list[Conflict] = field(default_factory=list)


def survey_hooks(live: Live, state: Path, named: Path | None = None) -> HookSurvey:
    """Look in the agent's usual files, in those of `install`, administrators and plugins, and in the file `named`."""
    survey = HookSurvey(live, installed_files(state).get(live.name, []))
    plugins = {path.absolute(): plugin for path, plugin in live.provided_hooks()}
    paths = [*live.hook_paths().values(), *survey.recorded]
    if named is not None:
        paths.append(named)

    files = []
    fragile = []
    own_paths = [path.absolute() for path in paths]
    for path in dict.fromkeys([*own_paths, *plugins]):
        try:
            file = live.open_hook_file(path)
        except BridgeError as error:
            if path in own_paths:
                survey.unusable[path] = str(error)
            continue
        fragile += fragile_hook_conflicts(file)
        if file.count() != HookCounts():
            files.append(file)
    survey.installations = [_describe(file, state, plugins.get(file.path, "")) for file in files]
    survey.conflicts = [*version_conflicts(live, files), *live.conflicts([file.path for file in files]), *fragile]
    for file in files:
        if live.is_shared(file.path) and any(map(needed_files, file.commands())):
            message = f"Our hooks in {file.path} name paths of one machine, so they trace for nobody else."
            survey.conflicts.append(Conflict(message, stops_tracing=False, fixed_by_install=file.path))
    return survey


def fragile_hook_conflicts(file: HookFile) -> list[Conflict]:
    """Warn of the hooks in a file that would let everything pass if otel-bridge could not be started."""
    if not file.fragile_hooks():
        return []
    message = (
        f"A hook in {file.path} does not run where `otel-bridge wrap` cannot start. "
        f"Write that prefix as `{SAFE_PREFIX}`."
    )
    return [Conflict(message, stops_tracing=False)]


def _describe(file: HookFile, state: Path, plugin: str) -> Installation:
    if any(map(is_shared_command, file.commands())):
        return Installation(file.path, file.count(), None, [], file.remark(), is_shared=True, plugin=plugin)

    needed: set[Path] = set()
    for words in file.commands():
        needed.update(needed_files(words))
    missing = {path for path in needed if not path.exists()}
    for path in needed - missing:
        if path.name == HOOK and path.parent.resolve() != launcher_folder(state).resolve():
            return Installation(file.path, file.count(), other_state=path.parents[1], missing=[], remark=file.remark())
    missing.update(missing_worker_files(state))
    return Installation(file.path, file.count(), other_state=None, missing=sorted(missing), remark=file.remark())
