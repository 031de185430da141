"""These two made-up agents are traced from hook events alone. One has JSON hooks, and the other has a plugin."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.extension.live import EventIdentity, FileEdit, Follower, HookCounts, HookFile, InstallLevel, Live
from otel_bridge.extension.source import Source
from otel_bridge.install.hook_lines import HookStyle, hook_arguments
from otel_bridge.install.json_hooks import JsonHookFile
from otel_bridge.model import ids
from otel_bridge.model.times import HOUR
from otel_bridge.sources import registry


class TurnFollower(Follower):
    """Makes a round of each turn, from its `Begin` event to its `End`."""

    clock_ns = 0

    def __init__(self, agent, session_id, out, options):
        self._key = f"{agent} {session_id}"
        self._builder = SpanBuilder(agent, session_id, out, options)
        self._events = []
        self._rounds = {}

    @property
    def deadline_ns(self):
        return self.clock_ns + HOUR if self._rounds else None

    def look(self):
        return False

    def add(self, event):
        self._events.append(event)
        return False

    def read(self):
        while self._events:
            event = self._events.pop(0)
            turn = event["payload"]["turn_id"]
            self.clock_ns = event["received_ns"]
            if event["payload"]["hook_event_name"] == "Begin":
                trace_id = ids.trace_id(self._key, turn)
                self._rounds[turn] = self._builder.open_round(trace_id, ids.span_id(self._key, turn), self.clock_ns)
            elif event["payload"]["hook_event_name"] == "End":
                self._rounds.pop(turn).finish(self.clock_ns)
            yield

    def advance(self, now_ns):
        if self._rounds and now_ns >= self.deadline_ns:
            self.close(None)

    def close(self, exited_ns):
        for turn in list(self._rounds):
            self._rounds.pop(turn).finish(exited_ns or self.clock_ns)

    def save(self):
        return None if self._rounds else {}

    def open_traces(self):
        return {turn: ids.trace_id(self._key, turn) for turn in self._rounds}


class HookedLive(Live):
    """Describes the agent that has command hooks in a JSON file, at the user's level only."""

    name = "hooked"
    title = "Hooked"
    trace_fields = ("turn_id",)

    def hook_paths(self):
        return {InstallLevel.USER: Path.home() / ".hooked" / "hooks.json"}

    def open_hook_file(self, path):
        return JsonHookFile(path, HookStyle(self.name, ("Begin", "End"), timeout=10_000))

    def redact(self, event, policy):
        kept = {key: event["payload"][key] for key in ("session_id", "hook_event_name", "turn_id")}
        return event | {"payload": kept}

    def follow(self, session_id, out, options, checkpoint):
        return TurnFollower(self.name, session_id, out, options)


class PluginFile(HookFile):
    """Holds a plugin that is wholly ours. It has the hook's command as a JSON list."""

    def __init__(self, path):
        self.path = path
        self._original = path.read_bytes() if path.exists() else None
        self._content = self._original

    def count(self):
        return HookCounts(ours=len(self.commands()))

    def add(self, state, *, wrap_existing):
        self._content = json.dumps(hook_arguments(state, PluggedLive.name)).encode()

    def remove(self):
        self._content = None

    def edits(self):
        return [] if self._content == self._original else [FileEdit(self.path, self._content)]

    def commands(self):
        return [json.loads(self._content)] if self._content else []


class PluggedLive(HookedLive):
    """Describes the agent that has a plugin, and its own name for a session's id."""

    name = "plugged"
    title = "Plugged"

    def hook_paths(self):
        return {InstallLevel.USER: Path.home() / ".plugged" / "plugin.js"}

    def open_hook_file(self, path):
        return PluginFile(path)

    def identify(self, payload):
        return EventIdentity(payload["sessionID"], payload["hook_event_name"])

    def redact(self, event, policy):
        return event


class LiveOnlySource(Source):
    """Describes an agent that keeps no history."""

    formats = ()
    is_agent = True

    def __init__(self, live):
        self.name = live.name
        self.title = live.title
        self._live = live

    def format_of_record(self, record):
        return None

    def plan(self, files, out, zone):
        return []

    def live(self):
        return self._live


def register_other_agents(monkeypatch):
    """Register the two agents after Claude Code, and hide all other sources."""
    monkeypatch.setattr(registry, "MODULES", {"claude-code": registry.MODULES["claude-code"]})
    for live in (HookedLive(), PluggedLive()):
        module = f"{__name__}_{live.name}"
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(SOURCE=LiveOnlySource(live)))
        registry.MODULES[live.name] = module
