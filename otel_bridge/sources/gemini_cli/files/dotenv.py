"""Gemini CLI puts the variables of a project's `.env` file into the environment of its hooks and commands."""

import re
from contextlib import suppress
from pathlib import Path

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.text_files import read_text_file

# This finds more than the CLI's parser does, since a name that is missed would be trusted.
_NAME = re.compile(r"(?<![\w.-])([\w.-]++)\s*+[=:]")


def dotenv_variables(folder: Path) -> dict[str, str]:
    """Return the names of the variables that the `.env` files of one folder may set, each with an empty value."""
    names = []
    for path in (folder / ".env", folder / ".gemini" / ".env"):
        with suppress(OSError, BridgeError):
            if path.is_file():
                lines = read_text_file(path).text.splitlines()
                names += _NAME.findall("\n".join(line for line in lines if not line.lstrip().startswith("#")))
    return dict.fromkeys(names, "")
