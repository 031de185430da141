"""These helpers set up projects that have settings of their own."""

import json

import tomlkit

from otel_bridge.settings.folders import config_file


def write_config(projects=None, **top):
    """Replace config.toml. `projects` has the settings of each project by its folder."""
    tables = {str(folder): table for folder, table in (projects or {}).items()}
    config_file().parent.mkdir(exist_ok=True)
    config_file().write_text(tomlkit.dumps(top | {"projects": tables}))


def set_in_repository(folder, name="settings.json", **variables):
    """Give a project a settings file from which Claude Code takes these variables."""
    (folder / ".claude").mkdir(parents=True, exist_ok=True)
    (folder / ".claude" / name).write_text(json.dumps({"env": variables}))


def sessions_by_key(sink):
    """Return the sessions whose spans came with each value of the header `x-key`, accepted or not."""
    sessions = {}
    for request in sink.requests:
        for span in request.spans:
            sessions.setdefault(request.headers.get("x-key"), set()).add(span["session.id"])
    return sessions


def level_of(spans):
    """Return the content level that these spans of whole rounds have."""
    if any(span.get("gen_ai.input.messages") for span in spans):
        return "full"
    return "summary" if any(span.get("otel_bridge.summary") for span in spans) else "none"
