"""This module locates otel-bridge's own files: under `OTELBRIDGE_HOME`, or else in the platform's usual folders."""

import os
from collections.abc import Mapping
from pathlib import Path

HOME_VARIABLE = "OTELBRIDGE_HOME"
_NAME = "otel-bridge"


def config_file(environment: Mapping[str, str] = os.environ) -> Path:
    """Return the path of config.toml, which need not exist."""
    if home := _chosen_home(environment):
        return home / "config.toml"
    from platformdirs import user_config_path

    return user_config_path(_NAME, appauthor=False) / "config.toml"


def state_folder(environment: Mapping[str, str] = os.environ) -> Path:
    """Return the folder of the outbox, the spool and the logs, which need not exist."""
    if home := _chosen_home(environment):
        return home / "state"
    from platformdirs import user_state_path

    return user_state_path(_NAME, appauthor=False)


def cache_folder(environment: Mapping[str, str] = os.environ) -> Path:
    """Return the folder of the files that only save time, which need not exist."""
    if home := _chosen_home(environment):
        return home / "cache"
    from platformdirs import user_cache_path

    return user_cache_path(_NAME, appauthor=False)


def _chosen_home(environment: Mapping[str, str]) -> Path | None:
    home = environment.get(HOME_VARIABLE)
    return Path(home).expanduser().absolute() if home else None
