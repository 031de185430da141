"""Input past a limit is refused with its place, under a memory cap, and the rest still goes through."""

import gzip
import json
import resource

import pytest

from otel_bridge.model.limits import MAX_OPEN_CALLS, MAX_SPANS_PER_TRACE
from tests.support.running import cli, cli_process, convert
from tests.support.spans import assert_sound, by_id, one, spans_of
from tests.support.transcripts import Writer

MEMORY_CAP = 400 * 2**20


def under_the_cap(path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    result = cli_process("import", path, "--content", "full", "--output", "-", preexec_fn=cap)
    assert result.status == 0, result.err
    return spans_of(map(json.loads, result.out.splitlines())), result.err


@pytest.mark.parametrize(("opening", "comma"), [(b"", b""), (b"[\n", b",")], ids=["lines", "array"])
def test_a_record_larger_than_memory(tmp_path, opening, comma):
    session = Writer(tmp_path).round().round()
    lines = [line + comma + b"\n" for line in session.path.read_bytes().splitlines()]
    bomb = tmp_path / f"{session.session}.jsonl.gz"
    head = opening + b"".join(lines[:5]) + b'{"text": "'
    tail = b'"}' + comma + b"\n" + b"".join(lines[5:])
    bomb.write_bytes(gzip.compress(head) + gzip.compress(b"x" * 2**20) * 500 + gzip.compress(tail))
    spans, said = under_the_cap(bomb)
    assert f"{bomb}:{6 + bool(opening)}: the record is over 32 MB and was left out" in said
    assert by_id(spans) == by_id(convert(session.path, "--content", "full"))


@pytest.mark.parametrize("depth", [150, 900, 100_000])
def test_deep_nesting(tmp_path, depth):
    session = Writer(tmp_path)
    session.prompt()
    session.call("Deep", tree="NEST")
    session.stop()
    session.path.write_text(session.path.read_text().replace('"NEST"', "[" * depth + "]" * depth))
    spans, said = under_the_cap(session.path)
    assert_sound(spans)
    assert one(spans, "invoke_agent claude-code").outcome == "ok"
    if depth > 1000:
        assert f"{session.path}:2: the record nests too deeply" in said
    else:
        assert json.loads(one(spans, "execute_tool Deep")["gen_ai.tool.call.arguments"])["tree"]


def calls(first, count):
    return [{"type": "tool_use", "id": f"toolu_{n}", "name": "Read"} for n in range(first, first + count)]


def test_too_many_open_calls_closes_the_oldest(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    session.respond(*calls(0, MAX_OPEN_CALLS + 1))
    spans, said = under_the_cap(session.path)
    assert f"{session.path}:2: over 10,000 tool calls are open; toolu_0 is closed as unfinished" in said
    assert len(spans) == MAX_OPEN_CALLS + 3


def test_too_many_spans_in_a_trace_are_counted_on_its_root(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    for first in range(0, MAX_SPANS_PER_TRACE, 1000):
        batch = calls(first, 1000)
        session.respond(*batch)
        session.row("user", message={"content": [{"type": "tool_result", "tool_use_id": c["id"]} for c in batch]})
    session.stop()
    result = cli("import", session.round().path, "--output", tmp_path / "out")
    assert "has over 100,000 spans; 101 were left out" in result.err
    assert "Wrote 100,005 spans in 2 traces" in result.err
    assert b'"otel_bridge.spans_left_out","value":{"intValue":"101"}' in (tmp_path / "out").read_bytes()
