"""Toy's hooks name the file of their session, and the worker reads that file as it grows."""

from pathlib import Path

from otel_bridge.extension.live import Follower, InstallLevel, Live
from otel_bridge.files.tails import Tails
from otel_bridge.install.hook_lines import HookStyle
from otel_bridge.install.json_hooks import JsonHookFile
from tests.toy_agent.assembly import DECODER, ToyAssembler

HOOK_STYLE = HookStyle("toy", ("Begin", "End"), timeout=5)
KEPT_FIELDS = ("session_id", "hook_event_name", "file")


class ToyLive(Live):
    """Describes Toy to the installer and the worker."""

    name = "toy"
    title = "Toy"

    def hook_paths(self):
        return {InstallLevel.USER: Path.home() / ".toy" / "hooks.json"}

    def open_hook_file(self, path):
        return JsonHookFile(path, HOOK_STYLE)

    def redact(self, event, policy):
        return event | {"payload": {field: event["payload"][field] for field in KEPT_FIELDS}}

    def follow(self, session_id, out, options, checkpoint):
        return ToyFollower(ToyAssembler(session_id, out, options), checkpoint or {})


class ToyFollower(Follower):
    """Follows one session. Its checkpoint is only the file's path, so after a restart it reads the file again."""

    def __init__(self, assembler, checkpoint):
        self._assembler = assembler
        self._path = checkpoint.get("path", "")
        self._tails = Tails()
        self._growth = []

    @property
    def clock_ns(self):
        return self._assembler.clock_ns

    @property
    def deadline_ns(self):
        return self._assembler.deadline_ns

    def look(self):
        self._growth = self._tails.look([("session", self._path)])
        return bool(self._growth)

    def add(self, event):
        is_new = event["payload"]["file"] != self._path
        self._path = event["payload"]["file"]
        return is_new

    def read(self):
        for growth in self._growth:
            for record, _ in self._tails.records(growth, DECODER, self._assembler.builder.out):
                self._assembler.feed(record)
                yield

    def advance(self, now_ns):
        self._assembler.advance(now_ns)

    def close(self, exited_ns):
        self._assembler.close()

    def save(self):
        return None if self._assembler.round else {"path": self._path}
