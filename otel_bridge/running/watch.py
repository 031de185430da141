"""This watches the processes of a run, and makes up the first hook event of each session that an agent has there.

It has a thread of its own, since a short process would come and go unseen while the spans of another are made.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from otel_bridge.assembly.assembler import Record
from otel_bridge.extension.live import Live
from otel_bridge.extension.runs import FoundSession, RunSupport, SeenProcess, SessionFinder, program_of
from otel_bridge.hook.launcher.spooling import RUN_VARIABLE
from otel_bridge.model.times import MILLISECOND, SECOND

_PAUSE = 0.1  # seconds; an agent needs several times as long just to start
_FILE_CLOCK_LAG = 20 * MILLISECOND  # A file's time comes from a coarser clock than ours.
# A session waits this long for hooks of its own. Their times are lost if its records are read before them.
_WAIT_FOR_HOOKS = 3 * SECOND


@dataclass(slots=True)
class _Agent:
    """Holds one process of an agent."""

    live: Live
    support: RunSupport
    seen: SeenProcess
    finder: SessionFinder
    held: list[tuple[int, Record]] = field(default_factory=list)  # payloads, each with the time at which it was found


class ProcessWatch:
    """Follows the descendants of this process. Make it before the command starts."""

    def __init__(
        self, folder: str, agents: list[tuple[Live, RunSupport]], on_fault: Callable[[Exception], None]
    ) -> None:
        # These are the agents and folders for which a session was dropped, because it may not have been the run's.
        self.doubts: set[tuple[Live, str]] = set()
        self._folder = folder
        self._supported = agents
        self._looked_ns = time.time_ns()
        self._pids = set(psutil.pids())
        self._family: dict[int, tuple[psutil.Process, int]] = {}  # each with a time at which it was not there yet
        self._agents: dict[int, _Agent] = {}
        self._on_fault = on_fault
        self._events: deque[Record] = deque()
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="otel-bridge-watch", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Look for the last time. Afterwards, `take` has every session that was found."""
        self._is_stopping.set()
        self._thread.join()

    def take(self) -> Iterator[Record]:
        """Yield an event for each session that has been found since the last call."""
        while self._events:
            yield self._events.popleft()

    def running_agents(self) -> set[str]:
        """Return the titles of the agents that had a process at the last look."""
        return {agent.live.title for agent in self._agents.values()}

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._is_stopping.wait(_PAUSE)
            try:
                self._look(is_last=is_last)
            except Exception as error:
                self._on_fault(error)

    def _look(self, *, is_last: bool) -> None:
        self._note_new_processes()
        for pid, (process, since_ns) in list(self._family.items()):
            has_ended = not self._refresh(process, since_ns)
            if has_ended:
                del self._family[pid]
            if pid in self._agents:
                agent = self._agents.pop(pid) if has_ended else self._agents[pid]
                agent.seen.has_ended = has_ended or is_last
                self._events += self._events_of(agent)

    def _note_new_processes(self) -> None:
        since_ns = self._looked_ns - _FILE_CLOCK_LAG
        self._looked_ns = time.time_ns()
        pids = set(psutil.pids())
        for pid in sorted(pids - self._pids):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                parent = process.ppid()
                if parent == os.getpid() or parent in self._family:
                    self._family[pid] = (process, since_ns)
        self._pids = pids

    def _refresh(self, process: psutil.Process, since_ns: int) -> bool:
        """Learn what a process is and has now, and return whether it still runs."""
        try:
            if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:
                return False
            if process.pid not in self._agents:
                self._recognise(process, since_ns)  # It may have replaced its program since the last look.
            if agent := self._agents.get(process.pid):
                agent.seen.directory = process.cwd() or agent.seen.directory
                agent.seen.open_files = [file.path for file in process.open_files()]
        except psutil.NoSuchProcess:
            return False
        except (psutil.Error, OSError):
            pass  # It runs as another user, or is just ending.
        return True

    def _recognise(self, process: psutil.Process, since_ns: int) -> None:
        command_line = process.cmdline()
        program = program_of(command_line)
        for live, support in self._supported:
            # A run within this run traces its own agents.
            if support.is_agent(program) and process.environ().get(RUN_VARIABLE, self._folder) == self._folder:
                seen = SeenProcess(process.pid, command_line, process.environ(), process.cwd(), since_ns)
                if finder := support.finder(seen):
                    self._agents[process.pid] = _Agent(live, support, seen, finder)

    def _events_of(self, agent: _Agent) -> Iterator[Record]:
        now_ns = time.time_ns()
        agent.held += [(now_ns, found.payload) for found in agent.finder.look() if self._is_ours(found, agent)]
        seen = agent.seen
        while agent.held and (seen.has_ended or now_ns > agent.held[0][0] + _WAIT_FOR_HOOKS):
            _, payload = agent.held.pop(0)
            yield {
                "agent": agent.live.name,
                "received_ns": seen.since_ns,
                "payload": payload,
                "pid": seen.pid,
                "traceparent": seen.environment.get("TRACEPARENT", ""),
                "variables": dict(seen.environment),
            }

    def _is_ours(self, found: FoundSession, agent: _Agent) -> bool:
        if found.is_guess and self._has_rival(agent):
            self.doubts.add((agent.live, agent.seen.directory))
            return False
        return True

    def _has_rival(self, agent: _Agent) -> bool:
        """Say whether the same agent runs in the same folder outside this run."""
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.pid in self._family or not agent.support.is_agent(program_of(process.cmdline())):
                    continue
                if process.cwd() == agent.seen.directory:
                    return True
        return False
