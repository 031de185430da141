"""This finds out whether the process of an agent is still running."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from otel_bridge.model.times import SECOND

# An id that was in use this recently has not gone to another process. Start times are too coarse to compare there.
_TOO_RECENT_FOR_REUSE = 60 * SECOND


class AgentProcess:
    """Watches the agent, or a program that runs the agent through its SDK.

    It is not known which of such a program's agents has which session, so the program counts as alive while any runs.
    """

    def __init__(self, pid: int, seen_ns: int, is_sdk_child: Callable[[Sequence[str]], bool]) -> None:
        """`seen_ns` is when a hook last saw the process alive."""
        self.pid = pid
        self.seen_ns = seen_ns
        self.was_found_alive = False
        self._is_sdk_child = is_sdk_child
        self._process = _find(pid, seen_ns)
        self._agents: list[psutil.Process] = []
        self._may_have_new_agents = False

    def note_event(self, time_ns: int, *, is_sdk_program: bool) -> None:
        self.seen_ns = time_ns
        self._may_have_new_agents |= is_sdk_program

    def is_alive(self) -> bool:
        if self._process is None or not _is_running(self._process):
            return False
        if self._may_have_new_agents:
            self._agents = self._agents_of(self._process) or self._agents
            self._may_have_new_agents = False
        self.was_found_alive = True
        return not self._agents or any(map(_is_running, self._agents))

    def _agents_of(self, program: psutil.Process) -> list[psutil.Process]:
        agents = []
        with suppress(psutil.Error):
            for child in program.children():
                with suppress(psutil.Error):
                    if self._is_sdk_child(child.cmdline()):
                        agents.append(child)
        return agents


def environment_of(pid: int) -> dict[str, str]:
    """Return the variables that a process was started with, or none if the system does not tell."""
    try:
        return psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return {}


def _find(pid: int, seen_ns: int) -> psutil.Process | None:
    """Return the process, unless it has gone or its id now belongs to a newer one."""
    try:
        process = psutil.Process(pid)
        with suppress(psutil.AccessDenied):
            may_be_reused = time.time_ns() > seen_ns + _TOO_RECENT_FOR_REUSE
            if may_be_reused and process.create_time() * SECOND > seen_ns:
                return None
    except psutil.NoSuchProcess:
        return None
    return process


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return True
