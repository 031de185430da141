"""This traces the agents of a command from its start to its end."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from otel_bridge.hook import spool
from otel_bridge.model.ids import parse_traceparent
from otel_bridge.running.command import Command
from otel_bridge.running.hooks import with_hooks
from otel_bridge.running.routes import Routes
from otel_bridge.running.sessions import RunSessions
from otel_bridge.running.watch import ProcessWatch
from otel_bridge.sources.registry import agent_names, find_live
from otel_bridge.views.text import counted

# The times are in seconds.
_PAUSE = 0.1
_LAST_EVENTS = 1.0  # An agent does not wait for all of its hooks, so some come after its end.


class Tracing:
    """Holds the tracing of one run. `words` and `environment` are what the command is to be started with."""

    def __init__(
        self,
        words: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        routes: Routes,
        warn: Callable[[str], None],
    ) -> None:
        lives = filter(None, map(find_live, agent_names()))
        agents = [(live, support) for live in lives if (support := live.run_support())]
        self.words, self.environment = with_hooks(words, environment, folder, [support for _, support in agents])

        traceparent = environment.get("TRACEPARENT", "")
        if traceparent and parse_traceparent(traceparent) is None:
            warn("TRACEPARENT is not a W3C traceparent, so each round is a trace of its own.")
        self.sessions = RunSessions(folder, routes, traceparent, warn)
        self._watch = ProcessWatch(str(folder), agents, self.sessions.note_fault)
        self._folder = folder
        self._warn = warn

    def follow(self, command: Command) -> int:
        """Trace until the command has ended and all its work is closed, and return its exit status."""
        self._watch.start()
        while (status := command.wait(_PAUSE)) is None:
            self._step()

        ended_ns = time.time_ns()
        deadline = time.monotonic() + _LAST_EVENTS
        self._step()
        while self.sessions.all and time.monotonic() < deadline and not command.is_told_to_leave:
            time.sleep(_PAUSE)
            self._step()
        self._watch.stop()
        self._step()
        self._step()  # A session's files are first read in the step after the event that names them.
        self.sessions.close(ended_ns)
        for gap in self._gaps():
            self._warn(gap)
        return status

    def _step(self) -> None:
        try:
            self.sessions.step(self._watch.take())
        except Exception as error:
            self.sessions.note_fault(error)

    def _gaps(self) -> Iterator[str]:
        """Describe the work that is known or feared to have no spans."""
        hooked = {traced.live.name for traced in self.sessions.all if traced.last_hook_ns}
        for live, directory in self._watch.doubts:
            if live.name not in hooked:
                yield (
                    f"another {live.title} was running in {directory}, so its sessions could not be told from this "
                    "run's, and were left out. `otel-bridge import` sends them."
                )
        for title in sorted(self._watch.running_agents()):
            yield f"{title} has outlived the command. Its open work was closed, and its later work is not traced."
        dropped, _ = spool.dropped_events(self._folder)
        if dropped:
            yield f"{counted(dropped, 'hook event')} could not be stored, so some times may be less exact."
