"""The worker's life: set up, step and sleep; and leave when idle, or to make way for new settings or code."""

import logging
import os
import signal
import time
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Literal

import otel_bridge
from otel_bridge.hook.launcher_files import HOOK, WORKER, launcher_folder, write_launcher
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.load import load_settings
from otel_bridge.worker.loop import Worker, describe_fault, log
from otel_bridge.worker.status import FLUSH_REQUEST, LOG, WorkerStatus

Ended = Literal["idle", "outdated", "stopped"]

_LOG_BYTES = 1_000_000  # some thousand lines
_TICK = 0.2
_SETTLED_AFTER = 1.0  # seconds. pip and editors remove a file a moment before they write it again.
_LONGEST_UPGRADE = 30.0
_BETWEEN_FAILED_STARTS = 60.0  # or each hook would start an interpreter that fails in the same way


class _Watch:
    """The files that a worker was started from."""

    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._at_start = self._versions()

    @property
    def has_changed(self) -> bool:
        return self._versions() != self._at_start

    def wait_until_settled(self, needed: Path) -> None:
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
                versions[path] = found.st_mtime_ns, found.st_ino, found.st_size
        return versions


def serve(state: Path, config: Path, report: WorkerStatus) -> Ended:
    logging.raiseExceptions = False
    handler = RotatingFileHandler(state / LOG, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", handlers=[handler])
    if (launcher_folder(state) / HOOK).exists():
        with suppress(BridgeError, OSError):
            write_launcher(state, config)
        # Hooks never see these. Those of an SDK program or a shell that starts us must not redirect every session.
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            del os.environ[name]
    package = Path(otel_bridge.__file__)
    watch = _Watch(config, package, launcher_folder(state) / WORKER)
    try:
        ended = _run(Worker(load_settings(config_file=config, state_folder=state), report), watch)
    except Exception as error:
        report.error = str(error) if isinstance(error, BridgeError) else describe_fault(error)
        log.error("stopped: %s", report.error)
        report.write(state)
        ended = _wait_for_a_remedy(state, watch)
    if not state.is_dir():
        return "stopped"
    if ended == "outdated":
        watch.wait_until_settled(package)
    return ended


def _run(worker: Worker, watch: _Watch) -> Ended:
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    with worker:
        while worker.step():
            time.sleep(worker.pause)
            if watch.has_changed:
                return "outdated"
    return "stopped" if worker.is_stopped else "idle"


def _wait_for_a_remedy(state: Path, watch: _Watch) -> Ended:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    deadline = time.monotonic() + _BETWEEN_FAILED_STARTS
    while not watch.has_changed:
        if time.monotonic() > deadline or (state / FLUSH_REQUEST).exists():
            return "stopped"
        time.sleep(_TICK)
    return "outdated"
