"""A command that reads many sessions resolves its settings for the working directory of each."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings import folders
from otel_bridge.settings.backend import choose_options
from otel_bridge.settings.load import Places, Settings, load_config


class SettingsByDirectory:
    """Directories that have the same tables of config.toml get the very same `Settings`."""

    def __init__(self, environment: Mapping[str, str], flags: Mapping[str, object], *, is_local_input: bool) -> None:
        """With `is_local_input`, a session that names no working directory is taken to belong to the current one."""
        self._is_local_input = is_local_input
        self._config = load_config(folders.config_file(environment))
        places = Places(flags, environment, self._config, self._config.tables_for(None))
        self.here = places.settings()  # for the current directory
        # A key that is given without an endpoint is meant for the endpoint of this folder, not for every project's.
        self._places = replace(places, server=choose_options([], places.offered)["endpoint"].url)
        self._by_projects = {self.here.projects: self.here}
        self._by_directory: dict[str, Settings] = {}

    @property
    def has_projects(self) -> bool:
        return bool(self._config.projects)

    def of(self, directory: str) -> Settings:
        """Return the settings for a directory. An empty one has no project."""
        if directory not in self._by_directory:
            tables = self._config.tables_for(directory)
            projects = tuple(table.project for table in tables)
            if projects not in self._by_projects:
                self._by_projects[projects] = replace(self._places, tables=tables).settings()
            self._by_directory[directory] = self._by_projects[projects]
        return self._by_directory[directory]

    def of_session(self, directory: str) -> Settings:
        """Return the settings for a session that names this working directory, or none."""
        return self.here if not directory and self._is_local_input else self.of(directory)

    def saved_resource_attributes(self, settings: Settings) -> dict[str, str]:
        """Return the resource attributes that config.toml gives the project that has these settings.

        This process's variables are left out, since they say nothing about a session that ran earlier.
        """
        places = Places({}, {}, self._config, tuple(self._config.projects[name] for name in settings.projects))
        return places.resource_attributes()

    def uses_archive(self) -> bool:
        """Say whether the archive is on for any project."""
        return any(settings.archive_days for settings in self.of_every_project().values())

    def routes_fingerprint(self) -> str:
        """Return a text that changes when a session may get another destination. It is empty without projects."""
        if not self.has_projects:
            return ""
        destinations = {project: settings.endpoint.name for project, settings in self.of_every_project().items()}
        return repr([destinations, self.of_session("").endpoint.name])

    def of_every_project(self) -> dict[str, Settings]:
        """Return the settings of each project by its path, and under "" those of other folders.

        A table with a mistake is left out. `of` reports it if a session needs it.
        """
        found = {}
        for project in ("", *self._config.projects):
            with suppress(BridgeError):
                found[project] = self.of(os.path.expanduser(project))
        return found
