"""The platform's usual folders, or `OTELBRIDGE_HOME` for everything."""

import os
from pathlib import Path

HOME_VARIABLE = "OTELBRIDGE_HOME"
_NAME = "otel-bridge"


def config_file() -> Path:
    if home := _chosen_home():
        return home / "config.toml"
    from platformdirs import user_config_path

    return user_config_path(_NAME, appauthor=False) / "config.toml"


def state_folder() -> Path:
    if home := _chosen_home():
        return home / "state"
    from platformdirs import user_state_path

    return user_state_path(_NAME, appauthor=False)


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def _chosen_home() -> Path | None:
    home = os.environ.get(HOME_VARIABLE)
    return Path(home).expanduser().absolute() if home else None
