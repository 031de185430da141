"""This module tells whose a session's file is, and where that session ran, without reading all of the file."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from otel_bridge.assembly.fields import mapping, text
from otel_bridge.files.opening import HEAD_BUFFER, open_utf8
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.times import parse_time
from otel_bridge.settings.text_files import read_text_file
from otel_bridge.sources.gemini_cli.files.paths import PROJECT_LIST, PROJECT_ROOT

_HEAD_BYTES = 1024  # The header's first fields fit, also indented. In an older file, all the messages follow them.
_FIELD = re.compile(r'"(sessionId|projectHash|startTime)"\s*:\s*"([^"\\]+)"')


class Header(NamedTuple):
    """Holds the first fields of a session's file. Those that it lacks are empty."""

    session_id: str
    project_hash: str
    start_ns: int


def read_header(path: str) -> Header:
    """Read the start of a file. One that cannot be read is reported when its job runs."""
    fields: dict[str, str] = {}
    with suppress(OSError, EOFError, UnicodeError, zlib.error), open_utf8(path, HEAD_BUFFER) as stream:
        for name, value in _FIELD.findall(stream.read(_HEAD_BYTES).decode(errors="replace")):
            fields.setdefault(name, value)
    return header_from(fields)


def header_from(fields: Mapping[str, object]) -> Header:
    return Header(text(fields, "sessionId"), text(fields, "projectHash"), parse_time(fields.get("startTime")) or 0)


def working_directory(project_folder: str, project_hash: str) -> str:
    """Return the directory that a project's folder stands for, or nothing.

    Older versions leave only its SHA-256. It is found if a later version has been started there too.
    """
    folder = Path(project_folder)
    with suppress(BridgeError):
        if directory := read_text_file(folder / PROJECT_ROOT).text.strip():
            return directory
    with suppress(BridgeError, ValueError, AttributeError):
        projects = mapping(json.loads(read_text_file(folder.parent.parent / PROJECT_LIST).text), "projects")
        for directory in projects:
            if sha256(os.fsencode(directory)).hexdigest() == project_hash:
                return directory
    return ""
