"""A growing file gives each record once, also when another file takes its place."""

import json

import pytest

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.records import ANY_OBJECT
from otel_bridge.files.tails import Tails


def lines(*numbers, padding=""):
    return "".join(json.dumps({"id": str(number), "padding": padding}) + "\n" for number in numbers)


def read(tails, path):
    """Return the id and the line number of each new record."""
    out = Output()
    found = []
    for growth in tails.look([("main", str(path))]):
        records = tails.records(growth, ANY_OBJECT, out, lambda record: record["id"])
        found += [(int(record["id"]), line) for record, line in records]
    assert out.findings == []
    return found


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("moves", [False, True])
@pytest.mark.parametrize(
    ("replacement", "expected"),
    [
        pytest.param(lines(1, 2, 3, 4), [(4, 4)], id="the same and more"),
        pytest.param(lines(1, 2, 3, 4, padding="x"), [(4, 4)], id="a copy in another form"),
        pytest.param(lines(2, 4), [(4, 2)], id="a shorter copy without the last record"),
        pytest.param(
            lines(4, 5, 6, 7), [(4, 1), (5, 2), (6, 3), (7, 4)], id="a new file with lines of the same length"
        ),
        pytest.param(lines(1, 2), [], id="an older backup"),
    ],
)
def test_replaced_file(tmp_path, replacement, expected, moves, restarts):
    path = tmp_path / "log.jsonl"
    path.write_text(lines(1, 2, 3))
    tails = Tails()
    assert read(tails, path) == [(1, 1), (2, 2), (3, 3)]
    if restarts:
        tails = Tails(json.loads(json.dumps(tails.save())))
    if moves:
        path = tmp_path / "moved.jsonl"

    path.write_text(replacement)
    assert read(tails, path) == expected
    assert tails.look([("main", str(path))]) == []
    path.write_text(replacement + lines(9))
    assert read(tails, path) == [(9, replacement.count("\n") + 1)]


def test_other_file_of_the_same_size_is_noticed(tmp_path):
    tails = Tails()
    (tmp_path / "a").write_text(lines(1))
    (tmp_path / "b").write_text(lines(2))
    assert read(tails, tmp_path / "a") + read(tails, tmp_path / "b") == [(1, 1), (2, 1)]


@pytest.mark.parametrize(("padding", "expected"), [("", [(2, 2)]), ("x", [(1, 1), (2, 2)])])
def test_released_position_holds_if_a_line_ends_there(tmp_path, padding, expected):
    path = tmp_path / "log.jsonl"
    path.write_text(lines(1, 2, padding=padding))
    assert read(Tails({"main": [len(lines(1)), 1]}), path) == expected
