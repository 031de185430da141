"""This chooses the launcher that shared hooks use for this user, and makes it ready.

Shared hooks are those of a project, a plugin or managed settings. Their lines name no path of one machine. They ask the
link for the launcher, and `otel-bridge launcher` if that fails. A session may also run the hooks that `install` has
put into the user's own settings. Both must fill the same state folder, since that is what sends each span only once.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from otel_bridge.extension.live import InstallLevel, Live
from otel_bridge.hook.launcher.spooling import read_worker_file
from otel_bridge.hook.launcher_files import is_ready, write_launcher
from otel_bridge.hook.launcher_link import read_link, write_link
from otel_bridge.install.hook_lines import needed_files
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import config_file, state_folder


def shared_state(agents: Iterable[Live]) -> Path:
    """Return the state folder that shared hooks use in a session which has the variables of this process."""
    link = read_link()
    if link is not None and link.applies_here and _saved_config(link.state):
        return link.state
    for state in _states_in_user_settings(agents):
        if _saved_config(state):
            return state
    return state_folder()


def prepare_launcher(state: Path) -> None:
    """Write the launcher unless it is ready. One that `install` wrote keeps its config.toml."""
    if is_ready(state):
        return
    try:
        write_launcher(state, _saved_config(state) or config_file())
    except OSError as error:
        raise BridgeError(f"cannot write to {state}: {error.strerror}") from error


def finds_launcher(state: Path) -> bool:
    """Say whether shared hooks can start in a session that has the variables of this process."""
    link = read_link()
    is_linked = link is not None and link.applies_here and link.state == state
    return (is_linked and is_ready(state)) or shutil.which("otel-bridge") is not None


def link_after_install(live: Live, path: Path, state: Path) -> None:
    """Lead shared hooks to the state folder of an `install` into the file at `path`, if that is meant for them.

    The link serves all of the user's projects, so only an `install` for all of them takes it from another folder.
    """
    link = read_link()
    is_free = link is None or not _saved_config(link.state)
    if path == live.hook_paths()[InstallLevel.USER].absolute() or (live.is_shared(path) and is_free):
        with suppress(BridgeError):  # In a read-only home, shared hooks run `otel-bridge launcher` each time.
            write_link(state)


def _states_in_user_settings(agents: Iterable[Live]) -> Iterator[Path]:
    for live in agents:
        try:
            commands = live.open_hook_file(live.hook_paths()[InstallLevel.USER]).commands()
        except BridgeError:
            continue
        for words in commands[:1]:
            for script in needed_files(words)[1:]:
                yield script.parent.parent


def _saved_config(state: Path) -> Path | None:
    """Return the config.toml that the launcher in a state folder was written for, or None if there is no launcher."""
    try:
        _, config, _, _ = read_worker_file(str(state))
    except OSError:
        return None
    return Path(config)
