"""This decides which events may get our hook, from the versions of the agent that will load a file.

A file is loaded by every copy of the agent on this machine, so the oldest of them decides. Where a copy does not tell
its version, or colleagues load the file too, the agent's assumed version takes part as well.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from otel_bridge.extension.live import Conflict, HookFile, Live
from otel_bridge.extension.versions import AgentProgram, Version
from otel_bridge.model.errors import BridgeError


class VersionLimit(NamedTuple):
    """Gives the oldest version that a file has to suit."""

    version: Version
    who: str  # names the agent of that version, as the subject of a sentence
    is_assumed: bool


class LeftOut(NamedTuple):
    """Lists the events that get no hook of ours, with a sentence that says why."""

    events: Sequence[str] = ()
    reason: str = ""


def events_to_leave_out(live: Live, path: Path) -> LeftOut:
    """Choose the events that the file at `path` must do without. Raise BridgeError if no hook is safe in it."""
    if live.compatibility is None:
        return LeftOut()
    limit = min(_limits(live, path, live.programs(), live.compatibility.assumed))
    if limit.version < live.compatibility.oldest:
        raise BridgeError(f"{_too_old(limit, live.compatibility.oldest)} Nothing was changed.")
    events = live.compatibility.unknown_events(limit.version)
    if not events:
        return LeftOut()
    return LeftOut(events, f"Left out {', '.join(events)}, which {_does_not_know(limit)}.")


def version_conflicts(live: Live, files: Sequence[HookFile]) -> list[Conflict]:
    """Find the hooks of ours in these files that a version which loads them does not know."""
    if live.compatibility is None or not files:
        return []
    programs = live.programs()
    conflicts = []
    for file in files:
        # A version that is certain comes first, since a hook that it does not know is a fault.
        limits = _limits(live, file.path, programs, live.compatibility.assumed)
        for limit in sorted(limits, key=lambda limit: (limit.is_assumed, limit.version)):
            if limit.version < live.compatibility.oldest:
                return [Conflict(_too_old(limit, live.compatibility.oldest), stops_tracing=True)]
            events = [event for event in live.compatibility.unknown_events(limit.version) if event in file.events()]
            if events:
                message = f"{file.path} has our hook on {', '.join(events)}, which {_does_not_know(limit)}."
                conflicts.append(Conflict(message, stops_tracing=not limit.is_assumed, fixed_by_install=file.path))
                break
    return conflicts


def _limits(live: Live, path: Path, programs: Sequence[AgentProgram], assumed: Version) -> list[VersionLimit]:
    limits = []
    for location, version in programs or [AgentProgram(live.title, None)]:
        if version is None:
            who = f"your {live.title} (the version of `{location}` could not be learned)"
            limits.append(VersionLimit(assumed, who, is_assumed=True))
        else:
            limits.append(VersionLimit(version, f"{live.title} {version} ({location})", is_assumed=False))
    if live.is_shared(path):
        limits.append(VersionLimit(assumed, f"a colleague's {live.title}", is_assumed=True))
    return limits


def _does_not_know(limit: VersionLimit) -> str:
    return f"{limit.who} {'may' if limit.is_assumed else 'does'} not know"


def _too_old(limit: VersionLimit, oldest: Version) -> str:
    return (
        f"{limit.who} is too old for our hooks, which need {oldest}. Update or remove it. "
        "Until then, `otel-bridge uninstall` takes out any hooks that it would load."
    )
