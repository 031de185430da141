"""This module resolves each setting from the first place that has it.

The places are, in order: a flag, an `OTELBRIDGE_*` variable, a standard `OTEL_*` variable, config.toml, the default.
"""

import json
import os
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from otel_bridge.model.errors import BridgeError
from otel_bridge.model.limits import DEFAULT_STALL_MS
from otel_bridge.model.prices import ModelPrice
from otel_bridge.privacy.level import Level
from otel_bridge.settings import folders, values
from otel_bridge.settings.endpoint import (
    DEFAULT_GRPC_URL,
    DEFAULT_URL,
    GRPC,
    HELD_PREFIX,
    PROTOCOLS,
    Endpoint,
    parse_url,
)
from otel_bridge.settings.price_table import price_table
from otel_bridge.settings.standard import LONGEST_TIMEOUT_IN_SECONDS, standard_variable
from otel_bridge.settings.text_files import read_text_file

CONFIG_VERSION = 1
TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"

# Each setting has a function that checks and converts its value. Those of this first table make up the endpoint.
OTLP_KEYS: dict[str, Callable[[object], Any]] = {
    "endpoint": values.text,
    "exact_endpoint": values.switch,
    "protocol": values.one_of(PROTOCOLS),
    "headers": values.headers,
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


@dataclass(frozen=True, slots=True)
class Settings:
    """These are the resolved settings. docs/configuration.md explains each."""

    endpoint: Endpoint
    state: Path
    cache: Path
    service_name: str = ""
    resource_attributes: dict[str, str] = field(default_factory=dict)
    content: Level = Level.NONE
    content_is_chosen: bool = False  # Only a level that the user chose applies to the spans of other libraries.
    mask: tuple[str, ...] = ()
    cache_write_name: bool = False
    inherit_traceparent: bool = False
    max_disk_mb: float = 1024
    archive_days: float = 365
    archive_mb: float = 1024
    idle_seconds: float = 60
    stall_ms: float = DEFAULT_STALL_MS
    zone: tzinfo | None = None
    prices: dict[str, ModelPrice] = field(default_factory=dict)


class Choice(NamedTuple):
    """A choice is the checked value of one setting, with the place that gave it."""

    value: Any
    origin: str  # as a message names it
    from_file: bool = False
    problem: str = ""  # why a standard variable gives no value


def load_settings(environment: Mapping[str, str] = os.environ, /, **flags: Any) -> Settings:
    """Resolve the settings for a process that has these variables and flags.

    Flags are named as in config.toml, and None means that one was not given. The flags `config_file` and
    `state_folder` move those two.
    """
    path = flags.get("config_file") or folders.config_file(environment)
    saved = read_config(path)
    chosen = choices(flags, environment, saved, path)
    fields = {key: choice.value for key, choice in chosen.items() if key not in OTLP_KEYS}
    fields["content_is_chosen"] = "content" in fields
    fields["content"] = Level(fields.get("content", Level.NONE))
    fields["mask"] = _all_masks(flags, environment, saved, path)
    state = flags.get("state_folder") or folders.state_folder(environment)
    # A process that is told its state folder, as the worker is, may lack the variables that locate the cache.
    cache = flags.get("state_folder") or folders.cache_folder(environment)
    return Settings(_endpoint(chosen, saved), state, cache, **fields)


def choices(
    flags: Mapping[str, object], environment: Mapping[str, str], saved: Mapping[str, Any], path: Path
) -> dict[str, Choice]:
    """Return the winning choice for each setting that some place gives. `saved` is the content of the file `path`."""
    chosen = {}
    for key in KEYS:
        choice = _from_flag(key, flags) or _from_environment(key, environment) or _from_file(key, saved, path)
        if choice:
            chosen[key] = choice
    return chosen


def saved_endpoint(path: Path) -> Endpoint:
    """Return the endpoint of config.toml alone, which is what hooks use."""
    saved = read_config(path)
    return _endpoint(choices({}, {}, saved, path), saved)


def same_server(first: str, second: str) -> bool:
    """Tell whether two URLs, as a user typed them, name one endpoint."""
    try:
        return _name_of(first) == _name_of(second)
    except BridgeError:
        return False


def read_config(path: Path) -> dict[str, Any]:
    """Return the settings in config.toml, with their names checked. A missing file has none."""
    text = read_text_file(path).text
    if not text:
        return {}
    import tomllib  # imported late, since many users have no such file

    try:
        saved = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths and regular expressions in 'single quotes'." if "\\" in text else ""
        raise BridgeError(f"{path} is not valid TOML: {error}.{hint}") from error
    if saved.pop("version", CONFIG_VERSION) != CONFIG_VERSION:
        raise BridgeError(f"{path} was written by a newer otel-bridge. Upgrade to read it.")
    for key, value in saved.items():
        if key not in KEYS:
            raise BridgeError(f"{path} has an unknown setting, {key!r}. {_spelling_hint(key)}")
        # A bad byte in a comment does no harm, but a mask with one would let its secret through.
        if _has_bad_byte(value):
            raise BridgeError(f"{key} in {path} has a byte that is not UTF-8. Save the file as UTF-8.")
    return saved


def _spelling_hint(key: str) -> str:
    from difflib import get_close_matches

    if similar := get_close_matches(key, KEYS):
        return f"Did you mean {similar[0]}?"
    return f"Known: {', '.join(KEYS)}."


def _has_bad_byte(value: object) -> bool:
    try:
        json.dumps(value, ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        return True
    return False


def _from_flag(key: str, flags: Mapping[str, object]) -> Choice | None:
    if flags.get(key) is None:
        return None
    origin = f"--{key.replace('_', '-')}"
    return Choice(_checked(key, flags[key], origin), origin)


def _from_environment(key: str, environment: Mapping[str, str]) -> Choice | None:
    name = f"OTELBRIDGE_{key.upper()}"
    if text := environment.get(name, "").strip():
        return Choice(_checked(key, text, name), name)
    if variable := standard_variable(key, environment):
        return Choice(variable.value, variable.name, problem=variable.problem)
    return None


def _from_file(key: str, saved: Mapping[str, Any], path: Path) -> Choice | None:
    if key not in saved:
        return None
    origin = f"{key} in {path}"
    return Choice(_checked(key, saved[key], origin), origin, from_file=True)


def _checked(key: str, value: object, origin: str) -> Any:
    try:
        return KEYS[key](value)
    except ValueError as error:
        raise BridgeError(f"{origin} {error}") from None


def _all_masks(
    flags: Mapping[str, object], environment: Mapping[str, str], saved: Mapping[str, Any], path: Path
) -> tuple[str, ...]:
    """Collect the patterns of every place, since no place may switch off those of another."""
    patterns: list[str] = []
    for choice in (_from_flag("mask", flags), _from_environment("mask", environment), _from_file("mask", saved, path)):
        if choice:
            patterns += choice.value
    return tuple(dict.fromkeys(patterns))


def _endpoint(chosen: Mapping[str, Choice], saved: Mapping[str, Any]) -> Endpoint:
    for choice in chosen.values():
        if choice.problem:
            return Endpoint(HELD_PREFIX + choice.origin, problem=choice.problem)

    url = chosen.get("endpoint") or Choice(DEFAULT_URL, "the default", from_file=True)
    # The file's credentials and protocol are meant for the file's endpoint, and must not follow a flag elsewhere.
    file_applies = url.from_file or same_server(url.value, str(saved.get("endpoint", DEFAULT_URL)))
    fields = {}
    for key, choice in chosen.items():
        if key in OTLP_KEYS and key != "endpoint" and (file_applies or not choice.from_file):
            fields[key] = choice.value

    protocol = fields.pop("protocol", "")
    verbatim = fields.pop("exact_endpoint", False) or url.origin == TRACES_ENDPOINT
    insecure = fields.pop("insecure", False)
    text = DEFAULT_GRPC_URL if protocol == GRPC and "endpoint" not in chosen else url.value
    try:
        parsed = parse_url(text, protocol, verbatim=verbatim, insecure=insecure)
    except BridgeError as error:
        raise BridgeError(f"{url.origin}: {error}") from None
    if parsed.login:
        fields["headers"] = {"authorization": _basic_authorization(parsed.login)} | fields.get("headers", {})
    if fields.get("timeout", 0) > LONGEST_TIMEOUT_IN_SECONDS:
        fields["timeout"] /= 1000
    return Endpoint(parsed.url, parsed.protocol, **fields)


def _basic_authorization(login: str) -> str:
    user, _, password = login.partition(":")
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def _name_of(text: str) -> str:
    parsed = parse_url(text, "")
    return Endpoint(parsed.url, parsed.protocol).name
