"""This module saves the choices of `install` in config.toml, since an agent may hide variables from its hooks."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from otel_bridge.settings.endpoint import DEFAULT_URL
from otel_bridge.settings.load import CONFIG_VERSION, OTLP_KEYS, TRACES_ENDPOINT, choices, read_config, same_server
from otel_bridge.settings.text_files import read_text_file, write_atomically

_SAVED_KEYS = (*OTLP_KEYS, "content", "service_name", "resource_attributes")
_PATH_KEYS = ("certificate", "client_key", "client_certificate")


def config_changes(
    flags: Mapping[str, object], path: Path, environment: Mapping[str, str] = os.environ
) -> dict[str, Any]:
    """Return the settings in which flags and variables differ from the file. A value of None removes a setting."""
    saved = read_config(path)
    chosen = choices(flags, environment, saved, path)
    given = {key: choice for key, choice in chosen.items() if key in _SAVED_KEYS and not choice.from_file}
    wanted: dict[str, Any] = {}
    if endpoint := given.get("endpoint"):
        if not same_server(endpoint.value, str(saved.get("endpoint", DEFAULT_URL))):
            # The old credentials must not follow to another server.
            wanted = dict.fromkeys(OTLP_KEYS)
        if endpoint.origin == TRACES_ENDPOINT:
            wanted["exact_endpoint"] = True
    for key, choice in given.items():
        # The worker runs in another folder.
        wanted[key] = str(Path(choice.value).absolute()) if key in _PATH_KEYS else choice.value
    return {key: value for key, value in wanted.items() if saved.get(key) != value}


def save_config(changes: Mapping[str, Any], path: Path) -> None:
    """Apply the changes to the file, and keep its comments. It may hold credentials, so only its owner can read it."""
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
    changed = file._replace(text=tomlkit.dumps(document))
    write_atomically(path, changed.encoded(), 0o600)
