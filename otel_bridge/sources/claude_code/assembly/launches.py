"""This module remembers the calls that launch workflows and teammates, whose results name no subagent's id.

The result of a workflow names its run, and the agents of that run lie in a folder of the same name. The result of a
spawn names the teammate, and so does the teammate's sidecar or, if it is a process of its own, each of its rows.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from otel_bridge.assembly.builder import Anchor, SpanBuilder
from otel_bridge.assembly.fields import text
from otel_bridge.model.times import SECOND

WORKFLOW_TOOL = "Workflow"
TEAMMATE_SPAWNED = "teammate_spawned"
# A teammate's process can write its first row before the lead writes the result of the spawn.
SPAWN_LAG = 60 * SECOND
_MOST_SAVED = 200


class SpawningCall(NamedTuple):
    """This is a call that starts or revives a subagent."""

    anchor: Anchor
    agent_type: str = ""
    description: str = ""
    prompt_hash: int | None = None  # A hash is enough to compare prompts, which can be long.


class TeammateSpawn(NamedTuple):
    """This is the call that spawned a teammate, as the teammate's own session needs to know it."""

    address: str  # This is `NAME@TEAM`.
    time_ns: int
    trace_id: bytes
    span_id: bytes

    @property
    def name(self) -> str:
        return self.address.partition("@")[0]


def address_in(result: dict[str, Any]) -> str:
    """Return `NAME@TEAM` from the result of a spawn."""
    if text(result, "name") and text(result, "team_name"):
        return f"{result['name']}@{result['team_name']}"
    return text(result, "teammate_id", "agent_id", "name")


def spawn_of(address: str, start_ns: int, spawns: Iterable[TeammateSpawn]) -> TeammateSpawn | None:
    """Find the spawn of a teammate that began at a time. Names are used again, so the nearest one counts."""
    possible = [each for each in spawns if each.address == address and each.time_ns <= start_ns + SPAWN_LAG]
    return min(possible, key=lambda each: abs(each.time_ns - start_ns), default=None)


class Launches:
    """This holds the last call that launched each workflow run and each teammate of one session."""

    def __init__(self) -> None:
        self.spawns: list[TeammateSpawn] = []
        self._calls: dict[str, SpawningCall] = {}

    def add(self, call: SpawningCall, result: dict[str, Any], time_ns: int) -> bool:
        """Take the result of a call, and say whether it launched a workflow or a teammate."""
        if result.get("status") == TEAMMATE_SPAWNED:
            anchor = call.anchor
            spawn = TeammateSpawn(address_in(result), time_ns, anchor.run.known_trace_id, anchor.span_id)
            self._calls[f"teammate {spawn.name}"] = call
            if spawn.trace_id:
                self.spawns.append(spawn)
            return True
        if text(result, "runId") and not text(result, "agentId"):
            self._calls[f"workflow {result['runId']}"] = call
            self._calls[f"task {text(result, 'taskId') or result['runId']}"] = call
            return True
        return False

    def of_workflow(self, run_id: str) -> SpawningCall | None:
        return self._calls.get(f"workflow {run_id}")

    def of_task(self, task_id: str) -> SpawningCall | None:
        """Return the call of the workflow that a notification is about."""
        return self._calls.get(f"task {task_id}")

    def of_teammate(self, name: str) -> SpawningCall | None:
        return self._calls.get(f"teammate {name}")

    def save(self) -> dict[str, str]:
        latest = list(self._calls.items())[-_MOST_SAVED:]
        return {key: call.anchor.save() for key, call in latest if call.anchor.run.known_trace_id}

    def restore(self, saved: dict[str, str], builder: SpanBuilder) -> None:
        for key, anchor in saved.items():
            self._calls[key] = SpawningCall(builder.restore_anchor(anchor))
