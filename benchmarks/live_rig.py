"""This module installs our hooks in a scratch home, with a backend on loopback."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import OURS, seconds
from tests.support.live import kill_worker
from tests.support.sink import Sink
from tests.support.transcripts import Writer

THEIR_HOOK = "/bin/cat >/dev/null"


class Rig:
    """The rig fires the installed hook lines: `hook` is ours, and `wrapped` is a user's hook that `install` wrapped."""

    def __init__(self, home: Path, sink: Sink) -> None:
        self.home = home
        self.sink = sink
        self.state = home / "bridge" / "state"
        settings = home / "settings.json"
        settings.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": THEIR_HOOK}]}]}}))
        seconds([*OURS, "install", "--settings", settings, "--endpoint", sink.url, "--wrap-existing"], home)
        groups = json.loads(settings.read_text())["hooks"]["Stop"]
        self.wrapped, self.hook = (group["hooks"][0]["command"] for group in groups)

    def fire(self, line: str, payload: Mapping[str, object], **variables: str) -> float:
        """Run a hook line through a shell, as Claude Code does, and return the seconds that it took."""
        environment = {"HOME": str(self.home), "PATH": os.defpath, "LANG": "C.UTF-8"} | variables
        data = json.dumps(payload).encode()
        began = time.perf_counter()
        subprocess.run(line, shell=True, input=data, capture_output=True, env=environment, cwd=self.home, check=True)
        return time.perf_counter() - began

    def session(self) -> Writer:
        """Begin a session whose events go through our hook."""
        return Writer(self.home / "projects", start=None, fire=lambda payload: self.fire(self.hook, payload))


@contextmanager
def rig() -> Iterator[Rig]:
    """Set up a rig, and stop its worker afterwards."""
    with tempfile.TemporaryDirectory() as folder, Sink() as sink:
        made = Rig(Path(folder), sink)
        try:
            yield made
        finally:
            kill_worker(made.state)
