"""Whatever happens to a session's files, what comes out is a set of sound trees."""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.records import RecordReader
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER
from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.spans import assert_sound

cases = st.sampled_from(sorted((RECORDINGS / "claude-code").iterdir()))
ODD_VALUES = [None, "", "x", "\ud83d", 0, -1, 2**70, 1e308, True, [], {}, [None], {"type": 1}, "9999-12-31T23:59:59Z"]


@contextmanager
def changed(case, change):
    """Yield a copy of the recording, with `change` applied to the lines of each file."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(case, Path(scratch) / "case", ignore=shutil.ignore_patterns("truth.json")))
        for path in sorted(folder.rglob("*.json*")):
            path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))
        yield folder


@given(cases, st.randoms(use_true_random=True))
def test_files_cut_anywhere(case, chance):
    def cut(lines):
        data = b"".join(lines)
        start, end = sorted(chance.choices(range(len(data) + 1), k=2))
        start = chance.choice([0, start])
        end = chance.choice([end, len(data)])
        return [data[start:end]]

    with changed(case, cut) as folder:
        assert_sound(convert(folder))


@given(cases, st.randoms(use_true_random=True))
def test_lines_lost_repeated_and_swapped(case, chance):
    def mangle(lines):
        kept = []
        for line in lines:
            (copies,) = chance.choices([0, 1, 2], weights=[1, 8, 1])
            kept += [line] * copies
        return sorted(kept, key=lambda line: kept.index(line) + chance.gauss(0, 2))

    with changed(case, mangle) as folder:
        assert_sound(convert(folder))


@given(cases, st.randoms(use_true_random=True))
def test_values_of_any_type_anywhere(case, chance):
    def spoil(value):
        if chance.random() < 0.02:
            return chance.choice(ODD_VALUES)
        if isinstance(value, dict):
            return {key: spoil(item) for key, item in value.items() if chance.random() > 0.01}
        return list(map(spoil, value)) if isinstance(value, list) else value

    def spoil_lines(lines):
        return [json.dumps(spoil(json.loads(line))).encode() + b"\n" for line in lines]

    with changed(case, spoil_lines) as folder:
        assert_sound(convert(folder, "--content", "full"))


@given(cases, st.integers(16, 5000))
def test_the_size_of_the_read_buffer_changes_nothing(case, size):
    reader = RecordReader(str(min(case.glob("projects/*/*.jsonl"))), ROW_DECODER, Output())
    assert list(reader.records(buffer=size)) == list(reader.records())
