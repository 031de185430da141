"""This module resolves each setting from the first place that has it.

The places are, in order: a flag, an `OTELBRIDGE_*` variable, the tables of config.toml for the working directory, a
standard `OTEL_*` variable, the top of config.toml, the default.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from otel_bridge.model.errors import BridgeError
from otel_bridge.model.limits import DEFAULT_STALL_MS
from otel_bridge.model.prices import ModelPrice
from otel_bridge.model.viewers import Viewer
from otel_bridge.privacy.level import Level
from otel_bridge.settings import folders, values
from otel_bridge.settings.accounts import SavedEndpoint, with_account
from otel_bridge.settings.backend import Choice, choose_options, make_endpoint
from otel_bridge.settings.config_file import Config, ConfigTable, read_config
from otel_bridge.settings.endpoint import DEFAULT_URL, PROTOCOLS, Endpoint
from otel_bridge.settings.identity import identity
from otel_bridge.settings.price_table import price_table
from otel_bridge.settings.repository import ADDED_MASK, CONTENT_CEILING
from otel_bridge.settings.standard import standard_variable

# A table with any of these has an account of its own.
_ACCOUNT_KEYS = frozenset({"endpoint", "headers", "client_certificate", "account"})

PATH_KEYS = ("certificate", "client_key", "client_certificate")

# Each setting has a function that checks and converts its value. Those of this first table make up the endpoint.
OTLP_KEYS: dict[str, Callable[[object], Any]] = {
    "endpoint": values.text,
    "exact_endpoint": values.switch,
    "protocol": values.one_of(PROTOCOLS),
    "headers": values.headers,
    "account": values.text,
    "timeout": values.positive,
    "compression": values.one_of(values.COMPRESSIONS),
    "insecure": values.switch,
    "certificate": values.file_path,
    "client_key": values.file_path,
    "client_certificate": values.file_path,
}
KEYS: dict[str, Callable[[object], Any]] = {
    **OTLP_KEYS,
    "service_name": values.text,
    "resource_attributes": values.pairs,
    "identify": values.switch,
    "viewer": values.one_of(tuple(Viewer)),
    "content": values.one_of(tuple(Level)),
    "mask": values.patterns,
    "cache_write_name": values.switch,
    "inherit_traceparent": values.switch,
    "max_disk_mb": values.positive,
    "archive_days": values.zero_or_more,
    "archive_mb": values.positive,
    "idle_seconds": values.positive,
    "stall_ms": values.positive,
    "zone": values.zone,
    "prices": price_table,
}


class ArchiveLimits(NamedTuple):
    """These limits bound the whole archive, so no project's table has a say in them."""

    days: float
    megabytes: float


_DEFAULT_ARCHIVE_LIMITS = ArchiveLimits(days=365, megabytes=1024)


@dataclass(frozen=True, slots=True)
class Settings:
    """These are the resolved settings. docs/configuration.md explains each."""

    endpoint: Endpoint
    state: Path
    cache: Path
    config: Path
    projects: tuple[str, ...] = ()  # the names of the tables that apply, the innermost first
    endpoint_is_chosen: bool = True  # Nobody expects a backend at the default endpoint.
    service_name: str = ""
    resource_attributes: dict[str, str] = field(default_factory=dict)
    viewer: Viewer = Viewer.NONE
    content: Level = Level.NONE
    content_is_chosen: bool = False  # Only a level that the user chose applies to the spans of other libraries.
    mask: tuple[str, ...] = ()
    cache_write_name: bool = False
    inherit_traceparent: bool = False
    max_disk_mb: float = 1024
    archive_days: float = _DEFAULT_ARCHIVE_LIMITS.days
    archive_limits: ArchiveLimits = _DEFAULT_ARCHIVE_LIMITS
    idle_seconds: float = 60
    stall_ms: float = DEFAULT_STALL_MS
    zone: tzinfo | None = None
    prices: dict[str, ModelPrice] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Places:
    """These are the places from which one session or command takes its settings."""

    flags: Mapping[str, Any]
    environment: Mapping[str, str]
    config: Config
    tables: tuple[ConfigTable, ...] = ()  # those of projects, the innermost first
    server: str = ""  # If it is given, credentials in flags and variables are meant for this URL alone.

    def offered(self, key: str) -> Iterator[Choice]:
        """Yield the choice of each place that has a setting, in order. A value is checked when it is reached."""
        server = "" if key == "endpoint" else self.server
        if self.flags.get(key) is not None:
            yield _checked(key, self.flags[key], f"--{key.replace('_', '-')}")._replace(server=server)
        name = f"OTELBRIDGE_{key.upper()}"
        if text := self.environment.get(name, "").strip():
            yield _checked(key, text, name)._replace(server=server)
        for index in range(len(self.tables)):
            yield from self._in_table(key, index)
        if variable := standard_variable(key, self.environment):
            server = self._server_of_standard_variables()
            yield Choice(variable.value, variable.name, server=server, problem=variable.problem)
        yield from self._in_table(key, len(self.tables))

    def settings(self) -> Settings:
        """Resolve all settings."""
        fields = {}
        for key in KEYS:
            if key not in OTLP_KEYS and (choice := next(self.offered(key), None)):
                fields[key] = choice.value
        fields["endpoint_is_chosen"] = next(self.offered("endpoint"), None) is not None
        fields["content_is_chosen"] = "content" in fields or CONTENT_CEILING in self.environment
        fields["content"] = self._under_the_ceiling(Level(fields.get("content", Level.NONE)))
        fields["viewer"] = Viewer(fields.get("viewer", Viewer.NONE))
        fields.pop("identify", None)
        fields["resource_attributes"] = self.resource_attributes()
        fields["mask"] = self._all_masks()
        fields.pop("archive_mb", None)
        fields["archive_limits"] = self._archive_limits()
        projects = tuple(table.project for table in self.tables)
        state = self.flags.get("state_folder") or folders.state_folder(self.environment)
        # A process that is told its state folder, as the worker is, may lack the variables that locate the cache.
        cache = self.flags.get("state_folder") or folders.cache_folder(self.environment)
        return Settings(self.endpoint(), state, cache, self.config.path, projects, **fields)

    def labels(self) -> Choice | None:
        """Return the user's own resource attributes. Those of flags are added to the others, and replace none."""
        choices = self.offered("resource_attributes")
        first = next(choices, None)
        if first is not None and self.flags.get("resource_attributes") and (second := next(choices, None)):
            return first._replace(value=second.value | first.value)
        return first

    def resource_attributes(self) -> dict[str, str]:
        """Resolve the labels, with the names of the user and the machine if the user has asked for those."""
        attributes = {}
        identify = next(self.offered("identify"), None)
        if identify is not None and identify.value:
            attributes = identity()
        labels = self.labels()
        return attributes | labels.value if labels else attributes

    def endpoint(self) -> Endpoint:
        """Resolve the endpoint, with its account."""
        chosen = choose_options(list(OTLP_KEYS), self.offered)
        endpoint = make_endpoint(chosen)
        if endpoint.problem:
            return endpoint
        account = chosen.get("account")
        given_name = account.value if account and not account.from_file else ""
        return with_account(endpoint, given_name, self._saved_endpoints())

    def _saved_endpoints(self) -> Iterator[SavedEndpoint]:
        """Yield the endpoint of each table that has an account, and then that of the top of the file."""
        for index, table in enumerate((*self.tables, self.config.top)):
            if table.project and not table.values.keys() & _ACCOUNT_KEYS:
                continue
            # A mistake in the file must not stop a flag from replacing it.
            with suppress(BridgeError):
                saved = replace(self, flags={}, environment={}, tables=self.tables[index:])
                chosen = choose_options(list(OTLP_KEYS), saved.offered)
                name = str(table.values.get("account", "")).strip()
                yield SavedEndpoint(make_endpoint(chosen), name or table.project)

    def _in_table(self, key: str, index: int) -> Iterator[Choice]:
        """Yield the choice of one table. It is meant for that table's endpoint, or for the one that it inherits."""
        tables = (*self.tables, self.config.top)[index:]
        if key in tables[0].values:
            server = next((str(each.values["endpoint"]) for each in tables if "endpoint" in each.values), DEFAULT_URL)
            choice = _checked(key, tables[0].values[key], f"{key} in {tables[0].origin}")
            yield choice._replace(from_file=True, server=server)

    def _server_of_standard_variables(self) -> str:
        """Keep the standard variables from following to a project's endpoint, of which they know nothing."""
        if not any("endpoint" in table.values for table in self.tables):
            return ""
        choice = next(replace(self, tables=()).offered("endpoint"), None)
        return choice.url if choice else DEFAULT_URL

    def _all_masks(self) -> tuple[str, ...]:
        """Collect the patterns of every place, since no place may switch off those of another."""
        choices = list(self.offered("mask"))
        if text := self.environment.get(ADDED_MASK, "").strip():
            choices.append(_checked("mask", text, "the repository's OTELBRIDGE_MASK"))
        return tuple(dict.fromkeys(pattern for choice in choices for pattern in choice.value))

    def _archive_limits(self) -> ArchiveLimits:
        without_projects = replace(self, tables=())
        days = next(without_projects.offered("archive_days"), None)
        megabytes = next(without_projects.offered("archive_mb"), None)
        default = _DEFAULT_ARCHIVE_LIMITS
        return ArchiveLimits(days.value if days else default.days, megabytes.value if megabytes else default.megabytes)

    def _under_the_ceiling(self, level: Level) -> Level:
        if self.flags.get("content") is not None:
            return level
        return min(level, Level(self.environment.get(CONTENT_CEILING, level)), key=list(Level).index)


def load_settings(environment: Mapping[str, str] = os.environ, /, **flags: Any) -> Settings:
    """Resolve the settings for a process or a session that has these variables and flags.

    Flags are named as in config.toml, and None means that one was not given. The flags `config_file` and
    `state_folder` move those two. `directory` is the working directory, by default this process's. If it is empty, no
    project's table applies.
    """
    config = load_config(flags.get("config_file") or folders.config_file(environment))
    return Places(flags, environment, config, config.tables_for(flags.get("directory"))).settings()


def load_config(path: Path) -> Config:
    """Read config.toml, and check the names of its settings."""
    return read_config(path, KEYS)


def saved_endpoints(path: Path) -> list[Endpoint]:
    """Return the endpoint of the top of config.toml and that of each project, except those that have a mistake."""
    config = load_config(path)
    endpoints = []
    for directory in ("", *map(os.path.expanduser, config.projects)):
        with suppress(BridgeError):
            endpoints.append(Places({}, {}, config, config.tables_for(directory)).endpoint())
    return endpoints


def _checked(key: str, value: object, origin: str) -> Choice:
    try:
        return Choice(KEYS[key](value), origin)
    except ValueError as error:
        raise BridgeError(f"{origin} {error}") from None
