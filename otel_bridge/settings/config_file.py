"""This module reads config.toml, which has settings at its top and a table of them for each project."""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.projects import is_project_path, projects_of
from otel_bridge.settings.text_files import read_text_file

CONFIG_VERSION = 1
PROJECTS = "projects"


class ConfigTable(NamedTuple):
    """Holds the settings of one project, or those at the top of the file. Their values are not checked yet."""

    values: Mapping[str, Any]
    origin: str  # as a message names it
    project: str = ""  # the path, as the file spells it


class Config(NamedTuple):
    """Holds the content of config.toml."""

    path: Path
    top: ConfigTable
    projects: dict[str, ConfigTable]

    def tables_for(self, directory: str | None) -> tuple[ConfigTable, ...]:
        """Return the tables that apply to a directory, the innermost first. None stands for the current one."""
        if not self.projects:
            return ()
        if directory is None:
            directory = current_directory()
        return tuple(self.projects[project] for project in projects_of(directory, self.projects))


def current_directory() -> str:
    """Return this process's working directory, or nothing if that has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def heading_of(project: str) -> str:
    """Return the line with which a project's table begins."""
    return f"[{PROJECTS}.{json.dumps(project, ensure_ascii=False)}]"


def read_config(path: Path, keys: Collection[str]) -> Config:
    """Read the file, and check that it has no settings but `keys`. A missing file has none."""
    saved = _parse(path)
    if saved.pop("version", CONFIG_VERSION) != CONFIG_VERSION:
        raise BridgeError(f"{path} was written by a newer otel-bridge. Upgrade to read it.")
    projects = _project_tables(saved.pop(PROJECTS, {}), path)
    config = Config(path, ConfigTable(saved, str(path)), projects)
    for table in (config.top, *projects.values()):
        _check_names(table, keys)
    return config


def _parse(path: Path) -> dict[str, Any]:
    text = read_text_file(path).text
    if not text:
        return {}
    import tomllib  # imported late, since many users have no such file

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths and regular expressions in 'single quotes'." if "\\" in text else ""
        raise BridgeError(f"{path} is not valid TOML: {error}.{hint}") from error


def _project_tables(saved: object, path: Path) -> dict[str, ConfigTable]:
    example = heading_of("/home/you/shop")
    if not isinstance(saved, dict) or not all(isinstance(table, dict) for table in saved.values()):
        raise BridgeError(f"{PROJECTS} in {path} must be tables, each under a line such as {example}.")
    tables = {}
    for project, table in saved.items():
        if _has_bad_byte(project):
            raise BridgeError(f"a project's path in {path} has a byte that is not UTF-8. Save the file as UTF-8.")
        origin = f"{heading_of(project)} of {path}"
        if not is_project_path(project):
            raise BridgeError(f"{origin} must name a folder by its whole path, as {example} does.")
        tables[project] = ConfigTable(table, origin, project)
    return tables


def _check_names(table: ConfigTable, keys: Collection[str]) -> None:
    for key, value in table.values.items():
        if key not in keys:
            raise BridgeError(f"{table.origin} has an unknown setting, {key!r}. {_spelling_hint(key, keys)}")
        # A bad byte in a comment does no harm, but a mask with one would let its secret through.
        if _has_bad_byte(value):
            raise BridgeError(f"{key} in {table.origin} has a byte that is not UTF-8. Save the file as UTF-8.")


def _spelling_hint(key: str, keys: Collection[str]) -> str:
    from difflib import get_close_matches

    if similar := get_close_matches(key, [*keys, PROJECTS]):
        return f"Did you mean {similar[0]}?"
    return f"Known: {', '.join(keys)}."


def _has_bad_byte(value: object) -> bool:
    try:
        json.dumps(value, ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        return True
    return False
