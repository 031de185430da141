"""Each source gives the contract test a few recordings, as `SAMPLES` in the `samples.py` beside its own tests."""

import json
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from otel_bridge.model.times import parse_time
from otel_bridge.sources import registry


class Step(NamedTuple):
    """One record has been written to disk, or the agent has given `payload` to our hook."""

    time_ns: int = 0
    payload: dict | None = None


class Sample(NamedTuple):
    """A sample is a recording that can be played into a folder, a record at a time."""

    name: str
    play: Callable[[Path], Iterator[Step]]
    texts: tuple[str, ...]  # The user wrote these, so they leave at the level `full` and never at `none`.
    hook_log: Path | None = None  # With this file, `import` knows all that the hooks told the worker.

    def write_whole(self, folder):
        for _ in self.play(folder):
            pass
        return folder


def samples_of(source_name):
    """Return the samples of a registered source. One without samples fails here."""
    package = registry.MODULES[source_name].removesuffix(".source").replace("otel_bridge.", "tests.")
    return import_module(f"{package}.samples").SAMPLES


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def line_by_line(*paths, beside=(), time_key=None):
    """Return a `play` that writes these files one after another. Those `beside` them are there at once."""

    def play(folder):
        for path in beside:
            append(folder / path.name, path.read_bytes())
        for path in paths:
            for line in path.read_bytes().splitlines(keepends=True):
                append(folder / path.name, line)
                yield Step(parse_time(json.loads(line)[time_key]) if time_key else 0)

    return play
