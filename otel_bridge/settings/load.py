"""Settings, from the first of: a flag, OTELBRIDGE_*, the standard OTEL_* variables, config.toml, the default."""

import os
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from otel_bridge.model.errors import BridgeError
from otel_bridge.model.limits import DEFAULT_STALL_MS
from otel_bridge.privacy.level import Level
from otel_bridge.settings import folders, values
from otel_bridge.settings.endpoint import DEFAULT_URL, PROTOCOLS, Endpoint, parse_url
from otel_bridge.settings.text_files import read_text_file

CONFIG_VERSION = 1
TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
# The specification gives the timeout in milliseconds and Python's SDK reads seconds. Nobody means 120 ms.
_LONGEST_TIMEOUT_IN_SECONDS = 120

KEYS: dict[str, Callable[[object], Any]] = {
    "endpoint": values.text,
    "exact_endpoint": values.switch,
    "protocol": values.one_of(PROTOCOLS),
    "headers": values.headers,
    "timeout": values.positive,
    "compression": values.one_of(("none", "gzip", "deflate")),
    "insecure": values.switch,
    "certificate": values.file_path,
    "client_key": values.file_path,
    "client_certificate": values.file_path,
    "service_name": values.text,
    "resource_attributes": values.pairs,
    "content": values.one_of(tuple(Level)),
    "mask": values.patterns,
    "cache_write_name": values.switch,
    "inherit_traceparent": values.switch,
    "max_disk_mb": values.positive,
    "idle_seconds": values.positive,
    "stall_ms": values.positive,
    "zone": values.zone,
}
OTLP_KEYS = tuple(KEYS)[: tuple(KEYS).index("service_name")]


@dataclass(frozen=True, slots=True)
class Settings:
    endpoint: Endpoint
    state: Path
    service_name: str = ""
    resource_attributes: dict[str, str] = field(default_factory=dict)
    content: Level = Level.NONE
    mask: tuple[str, ...] = ()
    cache_write_name: bool = False
    inherit_traceparent: bool = False
    max_disk_mb: float = 1024
    idle_seconds: float = 60
    stall_ms: float = DEFAULT_STALL_MS
    zone: tzinfo | None = None


class Choice(NamedTuple):
    value: Any
    origin: str
    from_file: bool = False


def load_settings(**flags: Any) -> Settings:
    """`flags` are named as in config.toml, and None means not given. `config_file` and `state_folder` move those."""
    path = flags.get("config_file") or folders.config_file()
    saved = read_config(path)
    chosen = choices(flags, saved, path)
    rest = {key: choice.value for key, choice in chosen.items() if key not in OTLP_KEYS}
    rest["content"] = Level(rest.get("content", Level.NONE))
    # No place may switch off the patterns of another.
    masks = chosen.get("mask"), _choose("mask", None, saved, path), "mask" in saved and _from_file("mask", saved, path)
    rest["mask"] = tuple(dict.fromkeys(pattern for choice in masks if choice for pattern in choice.value))
    return Settings(_endpoint(chosen, saved), flags.get("state_folder") or folders.state_folder(), **rest)


def choices(flags: Mapping[str, object], saved: Mapping[str, Any], path: Path) -> dict[str, Choice]:
    return {key: choice for key in KEYS if (choice := _choose(key, flags.get(key), saved, path))}


def saved_endpoint(path: Path) -> Endpoint:
    """The endpoint of config.toml alone, which is what hooks use."""
    saved = read_config(path)
    return _endpoint({key: _from_file(key, saved, path) for key in saved}, saved)


def read_config(path: Path) -> dict[str, Any]:
    text = read_text_file(path).text
    if not text:
        return {}
    import tomllib

    try:
        saved = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths and regular expressions in 'single quotes'." if "\\" in text else ""
        raise BridgeError(f"{path} is not valid TOML: {error}.{hint}") from error
    if saved.pop("version", CONFIG_VERSION) != CONFIG_VERSION:
        raise BridgeError(f"{path} was written by a newer otel-bridge. Upgrade to read it.")
    for key in saved.keys() - KEYS.keys():
        from difflib import get_close_matches

        hint = next((f"Did you mean {near}?" for near in get_close_matches(key, KEYS)), f"Known: {', '.join(KEYS)}.")
        raise BridgeError(f"{path} has an unknown setting, {key!r}. {hint}")
    return saved


def _choose(key: str, flag: object, saved: Mapping[str, Any], path: Path) -> Choice | None:
    if flag is not None:
        origin = f"--{key.replace('_', '-')}"
        return Choice(_checked(key, flag, origin), origin)
    name = key.upper()
    variables = [f"OTELBRIDGE_{name}"]
    if key in OTLP_KEYS:
        variables += [f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"]
    elif key in ("service_name", "resource_attributes"):
        variables.append(f"OTEL_{name}")
    for variable in variables:
        if text := os.environ.get(variable, "").strip():
            return Choice(_checked(key, text, variable), variable)
    return _from_file(key, saved, path) if key in saved else None


def _from_file(key: str, saved: Mapping[str, Any], path: Path) -> Choice:
    origin = f"{key} in {path}"
    return Choice(_checked(key, saved[key], origin), origin, from_file=True)


def _checked(key: str, value: object, origin: str) -> Any:
    try:
        return KEYS[key](value)
    except ValueError as error:
        raise BridgeError(f"{origin} {error}") from None


def _endpoint(chosen: Mapping[str, Choice], saved: Mapping[str, Any]) -> Endpoint:
    url = chosen.get("endpoint") or Choice(DEFAULT_URL, "the default", from_file=True)
    # The file's credentials and protocol are meant for the file's endpoint, and must not follow a flag elsewhere.
    is_the_files = url.from_file or same_server(url.value, str(saved.get("endpoint", DEFAULT_URL)))
    fields = {key: c.value for key, c in chosen.items() if key in OTLP_KEYS and (is_the_files or not c.from_file)}
    fields.pop("endpoint", None)
    try:
        address, protocol, login = parse_url(
            url.value,
            fields.pop("protocol", ""),
            verbatim=fields.pop("exact_endpoint", False) or url.origin == TRACES_ENDPOINT,
            insecure=fields.pop("insecure", False),
        )
    except BridgeError as error:
        raise BridgeError(f"{url.origin}: {error}") from None
    if "endpoint" not in chosen and protocol == "grpc":
        address = address.replace("4318", "4317")
    if login:
        basic = b64encode((login if ":" in login else f"{login}:").encode()).decode()
        fields["headers"] = {"authorization": f"Basic {basic}"} | fields.get("headers", {})
    if fields.get("timeout", 0) > _LONGEST_TIMEOUT_IN_SECONDS:
        fields["timeout"] /= 1000
    return Endpoint(address, protocol, **fields)


def same_server(first: str, second: str) -> bool:
    try:
        return len({Endpoint(*parse_url(url, "")[:2]).name for url in (first, second)}) == 1
    except BridgeError:
        return False
