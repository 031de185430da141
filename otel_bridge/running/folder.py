"""A run keeps its files in a folder of its own, and holds that folder's lock for as long as it takes events.

The folder is not a temporary one, since an agent's sandbox may let commands write there, and hooks run outside it.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from otel_bridge.hook.launcher.spooling import try_lock
from otel_bridge.hook.launcher_files import update_launcher, write_launcher_without_worker
from otel_bridge.worker.status import RUNS, is_running

_SECONDS_TO_LOCK = 60.0  # A folder that is younger may belong to a run that is just starting.


@contextmanager
def run_folder(state: Path) -> Iterator[Path]:
    """Make the folder of a run, and delete it afterwards. Raise OSError if the state folder cannot be written."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    runs = state / RUNS
    runs.mkdir(mode=0o700, exist_ok=True)
    _delete_abandoned(runs)
    update_launcher(state)  # An older one would pass the run's events to the worker too.

    folder = Path(tempfile.mkdtemp(prefix="", dir=runs))
    lock = try_lock(str(folder))
    try:
        write_launcher_without_worker(folder)
        (folder / "traces").mkdir()
        yield folder
    finally:
        if lock is not None:
            os.close(lock)
        shutil.rmtree(folder, ignore_errors=True)


def _delete_abandoned(runs: Path) -> None:
    """Delete the folders of runs that were killed, since their spools hold prompts and results."""
    for folder in runs.iterdir():
        with suppress(OSError):
            if time.time() > folder.stat().st_mtime + _SECONDS_TO_LOCK and not is_running(folder):
                shutil.rmtree(folder)
