"""Whether the agent's process still runs."""

import time

import psutil

from otel_bridge.model.times import SECOND

_TOO_RECENT_FOR_REUSE = 60 * SECOND  # of a process id


class AgentProcess:
    def __init__(self, pid: int, heard_ns: int) -> None:
        """`heard_ns` is when a hook last saw it alive."""
        self.pid = pid
        self.heard_ns = heard_ns
        self.was_seen = False
        self._process: psutil.Process | None
        try:
            self._process = psutil.Process(pid)
            if time.time_ns() > heard_ns + _TOO_RECENT_FOR_REUSE and self._process.create_time() * SECOND > heard_ns:
                self._process = None
        except psutil.NoSuchProcess:
            self._process = None
        except psutil.Error:
            pass

    def is_alive(self) -> bool:
        try:
            alive = self._process is not None and self._process.is_running()
            alive = alive and self._process is not None and self._process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            alive = False
        except psutil.Error:
            alive = True
        self.was_seen |= alive
        return alive
