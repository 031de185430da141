"""The assembler copes with events in any order, with damaged events, and with logs of any length."""

import copy
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.times import HOUR, SECOND, parse_time
from otel_bridge.sources.entity_events.assembly import assembler as assembling
from otel_bridge.sources.entity_events.assembly.assembler import EntityAssembler
from tests.sources.entity_events.cases import CASES, EPOCH, assemble, event, events, log, recorded
from tests.support.event_logs import write_lines
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id

LOCATION = Location("log", 1)
WRONG = [None, True, -1, 10**30, 1.5, float("nan"), "", "x" * 2000, "\ud800\x1b[2J", [], [[]], [1, None], {}, {"a": {}}]


def assert_records_sound(spans):
    known = {(span.trace_id, span.span_id) for span in spans}
    assert len({span.span_id for span in spans}) == len(spans)
    assert all((span.trace_id, span.parent_id) in known for span in spans if span.parent_id)
    assert all(span.end_ns >= span.start_ns for span in spans)


@pytest.mark.parametrize("case", CASES)
def test_shuffled_events_give_the_same_spans(case):
    records = events(case)
    generator = random.Random(5)
    expected = assemble(records).spans
    assert expected
    for _ in range(20):
        generator.shuffle(records)
        assert assemble(records).spans == expected


def test_all_recordings_shuffled_together_and_split_into_files(tmp_path):
    records = [each for case in CASES for each in events(case)]
    random.Random(5).shuffle(records)
    for index in range(3):
        write_lines(tmp_path / f"{index}.jsonl", records[index::3])
    assert by_id(convert(tmp_path, "--content", "full")) == by_id(convert(*map(log, CASES), "--content", "full"))


@given(st.sampled_from(CASES), st.randoms(use_true_random=False))
def test_any_loss_repetition_and_pause_leaves_a_sound_trace(case, generator):
    records = events(case)
    out = Output()
    assembler = EntityAssembler(out, Options())
    now_ns = parse_time(records[0]["timestamp"])
    chosen = generator.choices(records, k=generator.randint(1, 2 * len(records)))
    for record in chosen:
        assembler.feed(record, LOCATION)
        if generator.random() < 0.2:
            assembler.advance(now_ns + generator.choice([0, 5 * SECOND, 2 * HOUR]))
    assembler.close()
    assert_records_sound(out.spans)
    assert len(out.spans) >= len({each["id"] for each in chosen}) / 2


def damage(value, generator):
    """Replace one value, at any depth."""
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and generator.random() < 0.8:
        damage(value[key], generator)
    else:
        value[key] = copy.deepcopy(generator.choice(WRONG))


@pytest.mark.parametrize("case", ["p4_mixed", "p7_mutation_plus_new_objects", "fail_unknown_field"])
def test_wrong_types_and_values(case, tmp_path, rounds=12):
    lines = recorded(case, tmp_path).read_text().splitlines()
    generator = random.Random(5)
    for _ in range(rounds):
        records = list(map(json.loads, lines))
        for record in records:
            for part in (record, record.get("otel_bridge"), record.get("raw_parameters")):
                if isinstance(part, dict) and part and generator.random() < 0.7:
                    damage(part, generator)
        path = write_lines(tmp_path / "damaged.jsonl", records)
        assert_sound(convert(path, "--format", "entity-events", "--content", "full"))
        shown = cli("show", "--detail", "--all", "--format", "entity-events", path)
        assert (shown.status, "\x1b" in shown.out) == (0, False)


def test_a_cycle_of_parents_loses_no_span():
    records = [event("a", "x.start", 0, "b"), event("b", "y.start", 1, "a"), event("c", "z.start", 2, "c")]
    spans = assemble(records).spans
    assert_records_sound(spans)
    assert sorted(bool(span.parent_id) for span in spans) == [False, False, True]


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.booleans()), min_size=1, max_size=6))
def test_any_parents_and_roots_leave_a_sound_trace(relations):
    """The ids from 0 to 7 include events of the log, the event itself, and events that are missing."""
    records = []
    for number, (parent, root, is_end) in enumerate(relations):
        event_type = "x.completed" if is_end else "x.start"
        records.append(event(f"e{number}", event_type, number, f"e{parent}", root_id=f"e{root}"))
    spans = assemble(records).spans
    assert_records_sound(spans)
    assert any(not span.parent_id for span in spans)
    starts = {record["id"] for record in records if record["type"] == "x.start"}
    assert starts <= {span.attributes["otel_bridge.event.id"] for span in spans}


def test_a_very_deep_tree():
    spans = assemble(event(f"e{n}", "x.start", n, f"e{n - 1}" if n else None) for n in range(3000)).spans
    assert_records_sound(spans)
    assert len(spans) == 3000


def test_memory_follows_open_work(monkeypatch):
    monkeypatch.setattr(assembling, "WINDOW", 50)
    out = Output()
    assembler = EntityAssembler(out, Options())
    assembler.feed(event("long", "long.start", 0, lineage_id="long"), LOCATION)
    for n in range(2000):
        assembler.feed(event(f"s{n}", "x.start", n, lineage_id=n), LOCATION)
        assembler.feed(event(f"e{n}", "x.completed", n + 1, lineage_id=n, duration_ms=1), LOCATION)
        assert n - len(out.spans) < 100
    assembler.feed(event("end", "long.completed", 3000, lineage_id="long", duration_ms=3000), LOCATION)
    assembler.close()
    assert (len(out.spans), {span.outcome for span in out.spans}, out.findings) == (2001, {"ok"}, [])


def test_past_the_limit_open_calls_are_closed_and_reported(monkeypatch):
    monkeypatch.setattr(assembling, "WINDOW", 10)
    monkeypatch.setattr(assembling, "_MAX_HELD", 100)
    out = assemble(event(f"s{n}", "x.start", n, "s0" if n else None) for n in range(250))
    assert_records_sound(out.spans)
    assert len(out.spans) == 250
    assert sum(finding.rule is Rule.OVER_LIMIT for finding in out.findings) == 2


def test_an_open_call_is_held_until_an_hours_silence():
    out = Output()
    assembler = EntityAssembler(out, Options())
    assembler.feed(event("a", "agent.tool_call.start", 0, function_name="weigh"), LOCATION)
    assert (assembler.advance(EPOCH * SECOND + HOUR - 1), out.spans) == (["agent.tool_call weigh in log:1"], [])
    assert assembler.advance(EPOCH * SECOND + HOUR + 1) == []
    assert [span.outcome for span in out.spans] == ["unfinished"]


def test_many_instant_events_do_not_push_out_the_start_around_them():
    ticks = [event(f"t{n}", "tick", 1, "a") for n in range(MAX_OPEN_CALLS + 1)]
    spans = assemble([event("a", "x.start", 0), *ticks, event("b", "x.completed", 2, duration_ms=2)]).spans
    assert [(span.name, span.outcome) for span in spans if not span.parent_id] == [("step x", "ok")]


def test_a_cycle_through_a_parent_that_the_log_lacks():
    records = [event("leaf", "y.start", 0, "absent", root_id="a"), event("a", "x.start", 1, "absent", root_id="a")]
    spans = assemble(records).spans
    assert_records_sound(spans)
    assert [span.name for span in spans if not span.parent_id] == ["step unknown"]


def test_numbers_and_verdicts_written_as_text():
    records = events("fail_function_raises")
    for record in records:
        record.pop("result_type", None)
    as_text = copy.deepcopy(records)
    for record in as_text:
        for key, value in record.items():
            if isinstance(value, int | float):
                record[key] = str(value)
    assert assemble(as_text).spans == assemble(records).spans
