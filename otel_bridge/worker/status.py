"""How the worker and the commands talk: through small files in the state folder."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from otel_bridge.hook.launcher.spooling import start_worker, try_lock

LOG = "worker.log"
FLUSH_REQUEST = "flush-request"
_REPORT = "worker.json"
_REPORT_VERSION = 1
_LONGEST_CATCH_UP = 30.0  # the worker answers a flush within 12 s of its start


@dataclass(slots=True)
class WorkerStatus:
    """What the worker last said of itself."""

    pid: int = 0
    endpoint: str = ""
    last_event: str = ""
    last_event_ns: int = 0
    open_sessions: int = 0
    ignored_events: dict[str, int] = field(default_factory=dict)  # by reason
    damaged_rows: int = 0
    error: str = ""  # that keeps it from working

    @classmethod
    def read(cls, state: Path) -> "WorkerStatus":
        try:
            saved = json.loads((state / _REPORT).read_bytes())
            blank = cls()
            sound = [name for name, value in asdict(blank).items() if type(saved.get(name)) is type(value)]
            return cls(**{name: saved[name] for name in sound}) if saved.get("version") == _REPORT_VERSION else blank
        except (OSError, ValueError, AttributeError):
            return cls()

    def write(self, state: Path) -> None:
        replace_file(state / _REPORT, json.dumps({"version": _REPORT_VERSION} | asdict(self)).encode())


def replace_file(path: Path, data: bytes) -> None:
    """For hints that the worker can do without, so neither synced nor missed if the disk is full."""
    scratch = path.with_name(f".{path.name}")
    with suppress(OSError):
        scratch.write_bytes(data)
        scratch.replace(path)


def is_running(state: Path) -> bool:
    if not (state / "worker.lock").exists():
        return False
    if (lock := try_lock(str(state), only_to_look=True)) is None:
        return True
    os.close(lock)
    return False


def has_requests(state: Path) -> bool:
    spool = state / "spool"
    return (state / FLUSH_REQUEST).exists() or (spool.is_dir() and any(name[0] != "." for name in os.listdir(spool)))


def catch_up(state: Path) -> str:
    """Have the worker put everything that is finished into the outbox. Returns why it did not, or nothing."""
    if not (has_requests(state) or is_running(state) or any((state / "sessions").glob("*.open"))):
        return ""
    request = state / FLUSH_REQUEST
    deadline = time.monotonic() + _LONGEST_CATCH_UP
    starts = 0
    try:
        request.touch()
        while request.exists() and time.monotonic() < deadline:
            if not is_running(state):
                if (starts := starts + 1) > 2:
                    break
                start_worker(str(state))
            time.sleep(0.05)
        if not request.exists():
            return ""
        request.unlink(missing_ok=True)
    except OSError as error:
        return f"cannot start the worker: {error}"
    return WorkerStatus.read(state).error or f"the worker has not caught up; see {state / LOG}"
