"""Our own OTLP/JSON files can be read back as input."""

import json
import random
from base64 import b64encode
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.places import RECORDINGS, shared
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, one, spans_of, tree
from tests.support.stored import stored_bytes

SUBAGENT = RECORDINGS / "claude-code" / "subagent"
SOURCE_FOLDERS = sorted(path for path in RECORDINGS.iterdir() if path.is_dir())
LEVELS = ("none", "summary", "full")
SECRET = "ghp_" + "a1B2" * 9


def export(path, *arguments):
    result = cli("import", *arguments, "--output", path)
    assert result.status == 0, result.err
    return path


def request(*spans, scope="otel_bridge"):
    resource = {"attributes": pairs({"service.name": "test"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": scope}, "spans": list(spans)}]}]}


def pairs(texts):
    return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]


def span(number, parent=0, texts=(), **fields):
    return {
        "traceId": "ab" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": "1800000000000000000",
        "endTimeUnixNano": "1800000001000000000",
        "attributes": pairs(dict(texts)),
    } | fields


def write(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@cache
def one_span_a_line():
    (whole,) = map(json.loads, cli("import", SUBAGENT, "--content", "full", "--output", "-").out.splitlines())
    return [json.dumps(request(each)) + "\n" for each in whole["resourceSpans"][0]["scopeSpans"][0]["spans"]]


def assert_round_trips(folder, source):
    direct = {level: by_id(convert(source, "--content", level)) for level in LEVELS}
    assert direct["none"]
    for index, written in enumerate(LEVELS):
        path = export(folder / "spans.jsonl", source, "--content", written)
        for read in (*LEVELS[:index], "full"):
            assert by_id(convert(path, "--content", read)) == direct[min(written, read, key=LEVELS.index)]


@pytest.mark.parametrize("source", SOURCE_FOLDERS, ids=lambda path: path.name)
def test_a_round_trip_gives_the_same_spans_at_the_lower_of_the_two_levels(tmp_path, source):
    assert_round_trips(tmp_path, source)


@pytest.mark.parametrize("source", ["ag-ui/captured", "entity-events", "mpm-events", "hook-logs", "round-log"])
@pytest.mark.third_party
def test_so_does_every_source_of_the_corpus(tmp_path, source):
    """A source that writes users' text under a name that the reader does not know fails here."""
    assert_round_trips(tmp_path, shared("corpus", source))


@pytest.mark.third_party
def test_real_transcripts_survive_a_round_trip(tmp_path):
    source = shared("corpus", "claude-code-real")
    path = export(tmp_path / "spans.jsonl", source, "--content", "full")
    assert by_id(convert(path, "--content", "full")) == by_id(convert(source, "--content", "full"))


def test_show_draws_the_same_from_an_export(tmp_path):
    path = export(tmp_path / "spans.jsonl", SUBAGENT, "--content", "summary")
    assert "Read  /home/dev/project/a.txt" in cli("show", path).out  # An export does not say where the project lies.
    assert json.loads(cli("show", path, "--json").out) == json.loads(cli("show", SUBAGENT, "--json").out)


def test_an_export_of_what_was_sent_is_not_sent_again(tmp_path, sink):
    path = export(tmp_path / "spans.jsonl", SUBAGENT)
    assert cli("import", path, "--endpoint", sink.url).status == 0
    assert cli("import", SUBAGENT, "--close", "--endpoint", sink.url).status == 0
    assert sorted(each.id for each in sink.spans) == sorted(by_id(convert(SUBAGENT)))


def test_masked_json_stays_as_it_is(tmp_path):
    arguments = '{"command":"export TOKEN=[masked]\\nls","path":"a"}'
    texts = {"gen_ai.tool.call.arguments": arguments}
    cut = {"key": "otel_bridge.truncated", "value": {"arrayValue": {"values": [{"stringValue": next(iter(texts))}]}}}
    path = write(tmp_path / "spans.jsonl", request(span(1, attributes=[*pairs(texts), cut])))
    assert convert(path, "--content", "full")[0].attributes == texts | {"otel_bridge.truncated": list(texts)}
    assert convert(path)[0].attributes == {}


@pytest.mark.parametrize("level", LEVELS)
def test_secrets_in_a_file_are_masked_and_its_text_obeys_the_level(tmp_path, sink, home, level):
    text = f"private {SECRET}"
    keys = ("otel_bridge.summary", "gen_ai.input.messages", "gen_ai.tool.call.result", "gen_ai.system_instructions")
    keys += tuple(f"otel_bridge.function.{name}" for name in ("arguments", "result", "inputs"))
    planted = span(
        1,
        texts=dict.fromkeys(keys, text) | {"url.full": f"https://me:{SECRET}@example.com"},
        name=f"step {SECRET}",
        status={"code": 2, "message": text},
        events=[{"name": SECRET, "attributes": pairs({"exception.message": text})}],
        links=[{"traceId": "cd" * 16, "spanId": "cd" * 8, "attributes": pairs({"otel_bridge.link.reason": SECRET})}],
    )
    result = cli("import", write(tmp_path / "a.jsonl", request(planted)), "--content", level, "--endpoint", sink.url)
    assert result.status == 0
    assert SECRET not in repr(sink.spans) + result.err
    assert SECRET.encode() not in stored_bytes(home)
    assert repr(sink.spans).count("private") == {"none": 0, "summary": 2, "full": 9}[level]


def test_other_signals_are_counted_and_left_out(tmp_path):
    ours = span(2, parent=1, texts={"otel_bridge.kind": "function"})
    path = write(tmp_path / "a.jsonl", request(ours, span(1), scope="flask"), {"resourceLogs": []})
    assert [(each.name, each.parent) for each in convert(path)] == [("span 2", f"{1:016x}"), ("span 1", "")]
    assert "resourceLogs (1)" in cli("import", path, "--output", "-").err


def test_other_spellings_of_otlp_json(tmp_path):
    spelled = span(
        1,
        traceId=b64encode(b"\xab" * 16).decode(),
        spanId="00000000000000AB",
        parentSpanId="0" * 16,
        startTimeUnixNano=1800000000000000000,
        status={"code": "STATUS_CODE_ERROR"},
        attributes=[{"key": "n", "value": {"intValue": 3}}, {"key": "x", "value": {"doubleValue": "Infinity"}}],
    )
    path = tmp_path / "trace.json"
    path.write_text(json.dumps({"result": request(spelled)}, indent=2))
    (read,) = convert(path)
    assert (read.trace, read.id, read.parent, read.ms) == ("ab" * 16, "00000000000000ab", "", 1000)
    assert read.attributes == {"n": 3, "x": float("inf"), "error.type": "error"}


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (request(span(2, traceId="xyz")), "it has no valid traceId"),
        (request(span(0)), "it has no valid spanId"),
        (request(span(2, parent=2)), "0000000000000002 has an invalid parentSpanId"),
        (request(span(2, parentSpanId=7)), "0000000000000002 has an invalid parentSpanId"),
        (request("text"), "spans holds something other than objects"),
        ({"resourceSpans": [{"scopeSpans": 5}]}, "scopeSpans holds something other than objects"),
        ({"resourceSpans": "text"}, "the record has no list of resourceSpans"),
    ],
)
def test_damage_is_named_with_its_line_and_costs_nothing_else(tmp_path, damaged, message):
    path = write(tmp_path / "a.jsonl", request(span(1)), damaged)
    result = cli("import", path, "--output", "-")
    assert [each.name for each in spans_of([json.loads(result.out)])] == ["span 1"]
    assert f"{path}:2: " in result.err
    assert message in result.err


@pytest.mark.parametrize("times", [{"endTimeUnixNano": "5"}, {"startTimeUnixNano": None}, {"endTimeUnixNano": 2**70}])
def test_impossible_times_become_unknown(tmp_path, times):
    (read,) = convert(write(tmp_path / "a.jsonl", request(span(1, **times))))
    assert (read.ms, read["otel_bridge.timing"]) == (0, "unknown")


def test_lost_parents_get_placeholders_that_say_so(tmp_path):
    spans = convert(write(tmp_path / "a.jsonl", request(span(3, parent=1), span(4, parent=2))))
    assert tree(spans) == "invoke_agent test [unfinished]\n  span 3\n  step unknown [unfinished]\n    span 4\n"
    assert one(spans, "step unknown")["otel_bridge.timing"] == "unknown"


def test_a_round_under_its_callers_span_gets_no_placeholder(tmp_path):
    path = write(tmp_path / "a.jsonl", request(span(2, parent=1, texts={"otel_bridge.kind": "round"})))
    assert [each.name for each in convert(path)] == ["span 2"]


def test_a_file_that_is_still_growing_gives_the_same_spans_in_the_end(tmp_path, sink):
    path = tmp_path / "spans.jsonl"
    lines = one_span_a_line()
    for count in (2, len(lines) - 1, len(lines)):
        path.write_text("".join(lines[:count]))
        result = cli("import", path, "--endpoint", sink.url)
        assert (result.status, "lacks a parent span" in result.err) == (0, count < len(lines))
    assert len(sink.spans) == len(lines)
    assert by_id(sink.spans) == by_id(convert(path))


@given(data=st.data())
def test_any_truncation_repetition_or_split_into_files_gives_sound_trees(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("parts")
    lines = one_span_a_line()
    for index in range(data.draw(st.integers(1, 3))):
        chosen = data.draw(st.lists(st.sampled_from(lines), min_size=2, max_size=15))
        text = "".join(chosen)
        (folder / f"{index}.jsonl").write_text(text[: data.draw(st.integers(len(chosen[0]), len(text)))])
    spans = convert(folder)
    assert spans
    assert_sound(spans)


def test_no_value_in_any_field_crashes_a_command(tmp_path):
    odd = [None, True, -1, 2**70, 1e308, float("nan"), "", "\ud83d", "9" * 5000, [], [[]], {}, {"values": 3}, [{}]]
    odd += [
        {"intValue": "-5"},
        {"doubleValue": "NaN"},
        {"doubleValue": 1e308},
        {"stringValue": "x"},
        {"arrayValue": {}},
    ]
    chance = random.Random(0)

    def mutated(value):
        if chance.random() < 0.02:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: mutated(item) for key, item in value.items()}
        return [mutated(item) for item in value] if isinstance(value, list) else value

    for attempt in range(30):
        records = [mutated(json.loads(line)) for line in one_span_a_line()]
        path = write(tmp_path / f"{attempt}.jsonl", request(span(1)), *records)
        spans = convert(path, "--content", "full")
        assert len(by_id(spans)) == len(spans)
        assert all(each.end >= each.start for each in spans)
        assert cli("show", path).status == 0
        assert cli("report", path, "--by", "day").status == 0
        assert not {"NaN", "Infinity"} & set(cli("report", path, "--json").out.replace(",", " ").split())
