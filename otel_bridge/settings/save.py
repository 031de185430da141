"""This module saves the choices of `install` in config.toml, since an agent may hide variables from its hooks."""

from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from otel_bridge.settings.backend import TRACES_ENDPOINT, Choice, choose_options
from otel_bridge.settings.config_file import CONFIG_VERSION, PROJECTS
from otel_bridge.settings.endpoint import same_server
from otel_bridge.settings.load import OTLP_KEYS, PATH_KEYS, Places, load_config
from otel_bridge.settings.projects import real_folder
from otel_bridge.settings.text_files import read_text_file, write_atomically

_OTHER_SAVED_KEYS = ("content", "service_name", "identify", "viewer")


def project_name(directory: str, path: Path) -> str:
    """Return the name of a directory's own table, as the file spells it if it has that table already."""
    folder = real_folder(directory)
    return next((project for project in load_config(path).projects if real_folder(project) == folder), str(folder))


def config_changes(
    flags: Mapping[str, object], environment: Mapping[str, str], path: Path, project: str = ""
) -> dict[str, Any]:
    """Return the settings in which flags and variables differ from a project's table, or from the top of the file.

    A value of None removes a setting.
    """
    config = load_config(path)
    tables = config.tables_for(str(real_folder(project)) if project else "")
    saved = next((table.values for table in (*tables, config.top) if table.project == project), {})
    given = _given(Places(flags, environment, config, tables))

    wanted: dict[str, Any] = {}
    if endpoint := given.get("endpoint"):
        old_endpoint = choose_options([], Places({}, {}, config, tables).offered)["endpoint"]
        if not same_server(endpoint.value, old_endpoint.value):
            # The old credentials must not follow to another server.
            wanted = dict.fromkeys(OTLP_KEYS)
        if endpoint.origin == TRACES_ENDPOINT:
            wanted["exact_endpoint"] = True
    for key, choice in given.items():
        # The worker runs in another folder.
        wanted[key] = str(Path(choice.value).absolute()) if key in PATH_KEYS else choice.value
    return {key: value for key, value in wanted.items() if saved.get(key) != value}


def save_config(changes: Mapping[str, Any], path: Path, project: str = "") -> None:
    """Apply the changes to the file, and keep its comments. It may hold credentials, so only its owner can read it."""
    file = read_text_file(path)
    document = tomlkit.parse(file.text)
    document.setdefault("version", CONFIG_VERSION)
    table = _project_table(document, project) if project else document
    for key, value in changes.items():
        if value is None:
            del table[key]
        elif isinstance(value, dict):
            pairs = tomlkit.inline_table()  # a [table] would take in every line that the user adds below it
            pairs.update(value)
            table.pop(key, None)
            table[key] = pairs
        else:
            table[key] = value
    changed = file._replace(text=tomlkit.dumps(document))
    write_atomically(path, changed.encoded(), 0o600)


def _given(places: Places) -> dict[str, Choice]:
    """Return the winning choices that come from a flag or a variable."""
    chosen = choose_options(list(OTLP_KEYS), places.offered)
    if not any(places.offered("endpoint")):
        del chosen["endpoint"]  # It is the default.
    for key in _OTHER_SAVED_KEYS:
        if choice := next(places.offered(key), None):
            chosen[key] = choice
    if labels := places.labels():
        chosen["resource_attributes"] = labels
    return {key: choice for key, choice in chosen.items() if not choice.from_file}


def _project_table(document: tomlkit.TOMLDocument, project: str) -> MutableMapping[str, Any]:
    if PROJECTS not in document:
        document[PROJECTS] = tomlkit.table(is_super_table=True)
    projects: Any = document[PROJECTS]
    if project not in projects:
        projects[project] = {}
    table: MutableMapping[str, Any] = projects[project]
    return table
