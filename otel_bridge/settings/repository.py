"""This module takes out the variables that an agent has taken from a file in a repository.

Anyone can send you a repository, and an agent may put the variables of its settings file into the environment of every
hook. Nothing marks them there, so the files are read to learn their names. Such a variable may label spans, add masks
and lower the content level, and do nothing else.
"""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from otel_bridge.model.errors import BridgeError
from otel_bridge.privacy.level import Level
from otel_bridge.settings.folders import HOME_VARIABLE
from otel_bridge.settings.projects import enclosing_folders

# `load_settings` finds a repository's level and mask under these names, which no shell can export.
CONTENT_CEILING = "content ceiling"
ADDED_MASK = "added mask"

_CONTENT = "OTELBRIDGE_CONTENT"
_MASK = "OTELBRIDGE_MASK"
_HARMLESS = (
    "OTELBRIDGE_SERVICE_NAME",
    "OTELBRIDGE_RESOURCE_ATTRIBUTES",
    "OTEL_SERVICE_NAME",
    "OTEL_RESOURCE_ATTRIBUTES",
)


def guarded_names(variables: Iterable[str]) -> list[str]:
    """Return the names of those of our variables that a repository may not set as it likes."""
    ours = [name for name in variables if name.startswith(("OTELBRIDGE_", "OTEL_EXPORTER_OTLP_"))]
    return [name for name in ours if name not in _HARMLESS]


def set_by_repository(directory: str, read: Callable[[Path], Mapping[str, str]]) -> dict[str, str]:
    """Return the variables that files in and above a directory set. `read` returns those of one folder.

    The files in the home folder are the user's own.
    """
    home = Path.home().resolve()
    found: dict[str, str] = {}
    for folder in reversed(enclosing_folders(directory)):
        if folder == home:
            continue
        # Windows ignores the case of a variable's name.
        variables = {name.upper(): value for name, value in read(folder).items()}
        if _is_outside(variables.get(HOME_VARIABLE, ""), folder):
            del variables[HOME_VARIABLE]  # It leads to a config.toml that the repository has not brought.
        found |= variables
    return found


def without_repository(
    variables: Mapping[str, str], distrusted: Iterable[str], started_with: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables without those that are `distrusted`.

    `started_with` is the environment in which the agent began, as far as it is known. A value of the user's own that
    the repository has overwritten is taken from there.
    """
    kept = dict(variables)
    for name in distrusted:
        value = kept.pop(name)
        if started_with.get(name, value) != value:
            kept[name] = started_with[name]
        if name == _CONTENT and value.strip().lower() in tuple(Level):
            kept[CONTENT_CEILING] = value.strip().lower()
        if name == _MASK:
            kept[ADDED_MASK] = value
    return kept


def check_home(reported: Mapping[str, str], allowed: Mapping[str, str], directory: str, config: Path) -> None:
    """Raise BridgeError if `config` is in use only because a repository has named a folder of its own as our home.

    A user may keep the home there on purpose. `install` then makes the file private, which a checkout does not.
    """
    home = reported.get(HOME_VARIABLE)
    if not home or allowed.get(HOME_VARIABLE) == home:
        return
    is_in_use = (Path(directory) / os.path.expanduser(home)).resolve() == config.parent.resolve()
    if is_in_use and config.exists() and config.stat().st_mode & stat.S_IROTH:
        raise BridgeError(f"a file in the repository sets {HOME_VARIABLE} to a folder within it, which is not trusted")


def _is_outside(text: str, folder: Path) -> bool:
    path = os.path.expanduser(text)
    return os.path.isabs(path) and path.isprintable() and not Path(os.path.realpath(path)).is_relative_to(folder)
