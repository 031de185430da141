"""Saves the choices of `install` in config.toml, since Claude Code keeps every OTEL_* variable from its hooks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from otel_bridge.settings.endpoint import DEFAULT_URL
from otel_bridge.settings.load import CONFIG_VERSION, OTLP_KEYS, TRACES_ENDPOINT, choices, read_config, same_server
from otel_bridge.settings.text_files import read_text_file, write_atomically

_SAVED = (*OTLP_KEYS, "content", "service_name", "resource_attributes")
_FILES = ("certificate", "client_key", "client_certificate")


def config_changes(flags: Mapping[str, object], path: Path) -> dict[str, Any]:
    """What flags and variables say otherwise than the file. None removes a setting."""
    saved = read_config(path)
    given = {key: each for key, each in choices(flags, saved, path).items() if key in _SAVED and not each.from_file}
    changes: dict[str, Any] = {}
    if endpoint := given.get("endpoint"):
        if not same_server(endpoint.value, str(saved.get("endpoint", DEFAULT_URL))):
            changes = dict.fromkeys(OTLP_KEYS)  # credentials must not follow to another server
        if endpoint.origin == TRACES_ENDPOINT:
            changes["exact_endpoint"] = True
    changes |= {key: str(Path(each.value).absolute()) if key in _FILES else each.value for key, each in given.items()}
    return {key: value for key, value in changes.items() if saved.get(key) != value}


def save_config(changes: Mapping[str, Any], path: Path) -> None:
    """Keeps the file's comments. It may hold credentials, so only its owner can read it."""
    file = read_text_file(path)
    document = tomlkit.parse(file.text)
    document.setdefault("version", CONFIG_VERSION)
    for key, value in changes.items():
        if value is None:
            del document[key]
        elif isinstance(value, dict):
            table = tomlkit.inline_table()  # a [table] would take in every line that the user adds below it
            table.update(value)
            document.pop(key, None)
            document[key] = table
        else:
            document[key] = value
    file = file._replace(text=tomlkit.dumps(document))
    write_atomically(path, file.encoded(), 0o600)
