"""Each module of this package has a `SETUP`, which tells the benchmark `agents` how to measure one agent."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import Command

_JSON_LINES_LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with path.open("rb") as lines:
        for line in lines:
            json.loads(line)
"""


class AgentSetup(NamedTuple):
    """Describes an agent's history and its hook. Every path that is passed in is a scratch home."""

    agent: str  # as in `--agent`
    make_history: Callable[[Path, float], object]  # It writes this many megabytes to the default place.
    json_loads: Command  # It runs in the home, and only calls `json.loads` on each record of that history.
    hook_line: Callable[[Path], str]  # It returns the shell line of our hook, once `install` has run.
    payloads: Callable[[Path], Iterable[Mapping[str, object]]]  # It yields what the agent gives to that hook.
    shell: str = "/bin/sh"  # The agent runs its hooks with this.
    # This history has many more spans or rounds in a megabyte than real ones. Its figure has no limit.
    make_dense_history: Callable[[Path, float], object] | None = None


def json_lines_loop(folder: str) -> Command:
    """Return the baseline for a history of JSON Lines below a folder of the home."""
    return [sys.executable, "-c", _JSON_LINES_LOOP, folder]
