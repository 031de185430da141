"""Claude Code puts the `env` of a project's settings files into the environment of its hooks and commands."""

import json
import re
from contextlib import suppress
from pathlib import Path

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.text_files import read_text_file

# A repository can hold either, although the second is meant to stay out of it.
_FILES = ("settings.json", "settings.local.json")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def project_variables(folder: Path) -> dict[str, str]:
    """Return the variables that the settings files of a project's folder set."""
    variables: dict[str, str] = {}
    for name in _FILES:
        path = folder / ".claude" / name
        with suppress(OSError, BridgeError):
            if path.is_file():
                variables |= _variables_in(read_text_file(path).text)
    return variables


def _variables_in(text: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in json.loads(text).get("env", {}).items()}
    except (ValueError, AttributeError, RecursionError):
        # The CLI may have read what we cannot, or the file may be half edited. So any string in it may be a name.
        names = []
        for literal in _STRING.findall(text):
            with suppress(ValueError):
                names.append(json.loads(literal))
        return dict.fromkeys(names, "")
