"""A view that is kept up to date reads the history again only when something in it has changed."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from otel_bridge.cli.input_files import chosen_agents
from otel_bridge.reading.inputs import history_paths, open_inputs
from otel_bridge.settings.load import Settings

Result = TypeVar("Result")

_TICK_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 15.0  # Work can also end by a timeout, or come from a program that has no history.
_PAUSE_FACTOR = 4  # Watching takes at most a fifth of one processor away from the agents.


def watch(arguments: Namespace, settings: Settings, first: Result, query: Callable[[], Result]) -> Iterator[Result]:
    """Yield the latest result every second, for ever."""
    result = first
    last_seen = None
    read_at = time.monotonic()
    look_at = read_at
    while True:
        yield result
        time.sleep(_TICK_SECONDS)
        started = time.monotonic()
        if started < look_at:
            continue

        seen = _state_of_files(arguments, settings)
        if seen != last_seen or started - read_at >= _LONGEST_PAUSE_SECONDS:
            result = query()
            last_seen = seen
            read_at = started
        now = time.monotonic()
        look_at = now + min((now - started) * _PAUSE_FACTOR, _LONGEST_PAUSE_SECONDS)


def _state_of_files(arguments: Namespace, settings: Settings) -> set[tuple[str, int, int]]:
    """Return the path, the size and the time of each file of the history, and of each open journal."""
    with open_inputs(arguments.paths or history_paths(chosen_agents(arguments))) as inputs:
        states = {(file.path, file.size, file.modified_ns) for file in inputs.files}
    for journal in settings.state.glob("sessions/*.open"):
        with suppress(OSError):  # The worker renames it when the round ends.
            status = journal.stat()
            states.add((str(journal), status.st_size, status.st_mtime_ns))
    return states
