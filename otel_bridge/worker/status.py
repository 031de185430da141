"""The worker and the commands talk through the small files in the state folder that this module describes."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from otel_bridge.hook.launcher.spooling import WORKER_LOCK, start_worker, try_lock

LOG = "worker.log"
RUNS = "runs"  # Each `otel-bridge run` has a folder in this one, with a lock and journals as a state folder has.
FLUSH_REQUEST = "flush-request"  # a command creates it, and the worker deletes it when it has caught up

_STATUS = "worker.json"
_STATUS_VERSION = 1
_LONGEST_CATCH_UP = 30.0  # seconds; the worker answers a flush within 12 s of its start
_CATCH_UP_POLL = 0.05
_MAX_STARTS = 2  # the first may meet a worker that is just leaving


@dataclass(slots=True)
class WorkerStatus:
    """Holds what the worker last said of itself."""

    pid: int = 0
    endpoint: str = ""
    last_agent: str = ""
    last_event: str = ""
    last_event_ns: int = 0
    open_sessions: int = 0
    ignored_events: dict[str, int] = field(default_factory=dict)  # by reason
    damaged_rows: int = 0
    error: str = ""  # that keeps it from working

    @classmethod
    def read(cls, state: Path) -> "WorkerStatus":
        """Read the status. Whatever is missing or damaged has its default."""
        status = cls()
        try:
            saved = json.loads((state / _STATUS).read_bytes())
        except (OSError, ValueError):
            return status
        if isinstance(saved, dict) and saved.get("version") == _STATUS_VERSION:
            for name, default in asdict(status).items():
                if type(saved.get(name)) is type(default):
                    setattr(status, name, saved[name])
        return status

    def write(self, state: Path) -> None:
        write_hint(state / _STATUS, json.dumps({"version": _STATUS_VERSION} | asdict(self)).encode())

    def count_ignored(self, reason: str) -> None:
        self.ignored_events[reason] = self.ignored_events.get(reason, 0) + 1


def write_hint(path: Path, data: bytes) -> None:
    """Replace a file that tracing can do without. It is not synced, and a full disk is no error."""
    scratch = path.with_name(f".{path.name}")
    with suppress(OSError):
        scratch.write_bytes(data)
        scratch.replace(path)


def is_running(state: Path) -> bool:
    if not (state / WORKER_LOCK).exists():
        return False
    lock = try_lock(str(state), only_to_look=True)
    if lock is None:
        return True
    os.close(lock)
    return False


def running_runs(state: Path) -> list[Path]:
    """Return the folders of the runs that are going on."""
    return [folder for folder in state.glob(f"{RUNS}/*") if is_running(folder)]


def has_requests(state: Path) -> bool:
    """Say whether an event or a flush waits for a worker."""
    return (state / FLUSH_REQUEST).exists() or any(state.glob("spool/[!.]*"))


def catch_up(state: Path) -> str:
    """Have the worker put everything that is finished into the outbox. Return why it did not, or nothing."""
    if not (has_requests(state) or is_running(state) or any(state.glob("sessions/*.open"))):
        return ""
    try:
        if _request_flush(state):
            return ""
    except OSError as error:
        return f"cannot start the worker: {error}"
    return WorkerStatus.read(state).error or f"the worker has not caught up; see {state / LOG}"


def _request_flush(state: Path) -> bool:
    """Ask for a flush, start a worker if none runs, and return whether an answer came."""
    request = state / FLUSH_REQUEST
    request.touch()
    deadline = time.monotonic() + _LONGEST_CATCH_UP
    starts = 0
    while request.exists() and time.monotonic() < deadline:
        if not is_running(state):
            if starts == _MAX_STARTS:
                break
            starts += 1
            start_worker(str(state))
        time.sleep(_CATCH_UP_POLL)
    is_answered = not request.exists()
    request.unlink(missing_ok=True)
    return is_answered
