"""This sets the worker up and steps it, until it is idle or has to make way for new settings or code."""

import logging
import os
import re
import signal
import time
from contextlib import suppress
from enum import Enum, auto
from logging.handlers import RotatingFileHandler
from pathlib import Path

import otel_bridge
from otel_bridge.faults.description import describe_fault
from otel_bridge.hook.launcher_files import HOOK, WORKER, launcher_folder, write_launcher
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import HOME_VARIABLE
from otel_bridge.settings.load import load_settings
from otel_bridge.settings.repository import set_by_repository
from otel_bridge.sources.registry import folder_variables
from otel_bridge.worker.loop import Worker
from otel_bridge.worker.status import FLUSH_REQUEST, LOG, WorkerStatus

_LOG_BYTES = 1_000_000  # some thousand lines
# The times are in seconds.
_REMEDY_POLL = 0.2
_SETTLED_AFTER = 1.0  # pip and editors remove a file a moment before they write it again
_LONGEST_UPGRADE = 30.0  # after that, the package is taken to have been removed
_BETWEEN_FAILED_STARTS = 60.0  # or each hook would start an interpreter that fails in the same way

_NETWORK_VARIABLE = re.compile("PROXY|SSL|CA_BUNDLE|GRPC_", re.IGNORECASE)

log = logging.getLogger(__name__)


class ExitReason(Enum):
    """Says why the worker ends."""

    IDLE = auto()
    OUTDATED = auto()
    STOPPED = auto()


class _FileWatch:
    """Notices a change in the files that the worker was started from."""

    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._at_start = self._versions()

    @property
    def has_changed(self) -> bool:
        return self._versions() != self._at_start

    def wait_until_settled(self, needed: Path) -> None:
        """Wait until the files have stopped changing, and `needed` is there."""
        deadline = time.monotonic() + _LONGEST_UPGRADE
        while time.monotonic() < deadline:
            before = self._versions()
            time.sleep(_SETTLED_AFTER)
            if self._versions() == before and needed.exists():
                return

    def _versions(self) -> dict[Path, tuple[int, int, int]]:
        versions = {}
        for path in self._paths:
            with suppress(OSError):
                found = path.stat()
                versions[path] = (found.st_mtime_ns, found.st_ino, found.st_size)
        return versions


def run_worker(state: Path, config: Path, status: WorkerStatus, started_in: str) -> ExitReason:
    """Work until there is a reason to end. The caller holds the lock. `started_in` is the folder of the hook."""
    _start_log(state)
    if (launcher_folder(state) / HOOK).exists():
        # This is how an upgrade in place reaches the launcher.
        with suppress(BridgeError, OSError):
            write_launcher(state, config)

    package = Path(otel_bridge.__file__)
    watch = _FileWatch(config, package, launcher_folder(state) / WORKER)
    try:
        _forget_borrowed_variables(started_in)
        settings = load_settings({}, config_file=config, state_folder=state, directory="")
        reason = _step_until_done(Worker(settings, status), watch)
    except Exception as error:
        status.error = describe_fault(error)
        log.error("stopped: %s", status.error)
        status.write(state)
        reason = _wait_for_a_remedy(state, watch)

    if not state.is_dir():
        return ExitReason.STOPPED
    if reason is ExitReason.OUTDATED:
        watch.wait_until_settled(package)
    return reason


def _start_log(state: Path) -> None:
    logging.raiseExceptions = False
    handler = RotatingFileHandler(state / LOG, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", handlers=[handler])


def _forget_borrowed_variables(started_in: str) -> None:
    """Keep the variables of whichever session started us from touching all the others."""
    # The first release's launcher passes these on, and they may hold credentials.
    borrowed = [name for name in os.environ if name.startswith(("OTEL_", "OTELBRIDGE_")) and name != HOME_VARIABLE]
    # A proxy that a repository names would get every session's spans.
    if network := [name for name in os.environ if _NETWORK_VARIABLE.search(name)]:
        in_files = set_by_repository(started_in, folder_variables)
        borrowed += [name for name in network if name.upper() in in_files]
    for name in borrowed:
        os.environ.pop(name, None)


def _step_until_done(worker: Worker, watch: _FileWatch) -> ExitReason:
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    with worker:
        while worker.step():
            time.sleep(worker.pause)
            if watch.has_changed:
                return ExitReason.OUTDATED
    return ExitReason.STOPPED if worker.is_stopped else ExitReason.IDLE


def _wait_for_a_remedy(state: Path, watch: _FileWatch) -> ExitReason:
    """Keep the lock for a while after a failure, and give way at once to new settings, new code or a flush."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    deadline = time.monotonic() + _BETWEEN_FAILED_STARTS
    while not watch.has_changed:
        if time.monotonic() > deadline or (state / FLUSH_REQUEST).exists():
            return ExitReason.STOPPED
        time.sleep(_REMEDY_POLL)
    return ExitReason.OUTDATED
