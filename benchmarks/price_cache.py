"""This benchmark measures what the cache of prices saves a short command."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.measuring import OURS, medians, seconds

RECORDING = Path(__file__).resolve().parents[1] / "examples" / "recording"


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)

        def with_cache() -> float:
            return seconds([*OURS, "report", RECORDING], home)

        def without_cache() -> float:
            (home / "bridge" / "cache" / "price-cache-1.json").unlink()
            return with_cache()

        with_cache()
        cold, warm = medians(7, without_cache, with_cache)
    note = f"{warm:.2f} s against {cold:.2f} s"
    yield Figure("`report` of one session with cached prices, against none", warm / cold, "x", 0.8, note)
