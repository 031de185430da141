"""Whether the agent's process still runs."""

import time
from contextlib import suppress

import psutil

from otel_bridge.model.times import SECOND

_TOO_RECENT_FOR_REUSE = 60 * SECOND  # of a process id
_SDK_ARGUMENT = "stream-json"  # with which the Agent SDK starts the CLI


class AgentProcess:
    """The CLI, or an Agent SDK program. Which of a program's CLIs has a session is not known, so any counts."""

    def __init__(self, pid: int, heard_ns: int) -> None:
        """`heard_ns` is when a hook last saw it alive."""
        self.pid = pid
        self.heard_ns = heard_ns
        self.was_seen = False
        self._process: psutil.Process | None = None
        self._clis: list[psutil.Process] = []
        self._may_have_new_clis = False
        with suppress(psutil.NoSuchProcess):
            self._process = psutil.Process(pid)
            with suppress(psutil.AccessDenied):
                is_old = time.time_ns() > heard_ns + _TOO_RECENT_FOR_REUSE
                if is_old and self._process.create_time() * SECOND > heard_ns:
                    self._process = None

    def hear(self, time_ns: int, *, is_sdk_program: bool) -> None:
        self.heard_ns = time_ns
        self._may_have_new_clis |= is_sdk_program

    def is_alive(self) -> bool:
        if self._process is None or not _runs(self._process):
            return False
        if self._may_have_new_clis:
            self._clis = _clis_of(self._process) or self._clis
            self._may_have_new_clis = False
        self.was_seen = True
        return not self._clis or any(map(_runs, self._clis))


def _runs(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return True


def _clis_of(program: psutil.Process) -> list[psutil.Process]:
    found = []
    with suppress(psutil.Error):
        for child in program.children():
            with suppress(psutil.Error):
                if _SDK_ARGUMENT in child.cmdline():
                    found.append(child)
    return found
