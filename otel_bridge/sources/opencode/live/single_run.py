"""This traces OpenCode for `otel-bridge run`. Its plugin comes through the variables that add to its configuration."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from otel_bridge.assembly.fields import sequence
from otel_bridge.assembly.lenient_json import load
from otel_bridge.extension.live import HookFile
from otel_bridge.extension.runs import RunHooks, RunSupport
from otel_bridge.install.json_comments import blank_comments

_FILE_VARIABLE = "OPENCODE_CONFIG"
_CONTENT_VARIABLE = "OPENCODE_CONFIG_CONTENT"


class OpenCodeRun(RunSupport):
    """Gives our plugin to OpenCode."""

    def __init__(self, open_plugin: Callable[[Path], HookFile]) -> None:
        self._open_plugin = open_plugin

    def prepare(self, folder: Path, environment: Mapping[str, str]) -> RunHooks:
        """Use both variables where that is possible, since a script may set either. OpenCode loads the plugin once."""
        plugin = self._open_plugin(folder / "otel-bridge-run.js")
        plugin.add(folder, wrap_existing=False)
        for path, content in plugin.edits():
            path.write_bytes(content or b"")
        url = plugin.path.as_uri()

        variables = {}
        if not environment.get(_FILE_VARIABLE):
            config = folder / "opencode.json"
            config.write_text(json.dumps({"plugin": [url]}))
            variables[_FILE_VARIABLE] = str(config)
        users = load(blank_comments(environment.get(_CONTENT_VARIABLE) or "{}").encode(errors="surrogateescape"))
        if isinstance(users, dict):
            with_ours = users | {"plugin": [*sequence(users, "plugin"), url]}
            variables[_CONTENT_VARIABLE] = json.dumps(with_ours, ensure_ascii=False)
        return RunHooks(variables)
