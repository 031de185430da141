"""These tests import logs of the real framework, and of buses like it."""

import json
import os

import pytest
from inline_snapshot import snapshot

from tests.sources.entity_events.cases import CASES, TRUTH, event, events, log, recorded
from tests.support.event_logs import write_lines
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, one, tree

EVENT_ID = "otel_bridge.event.id"


def patterns(path):
    (call,) = (span for span in convert(path) if not span.parent)
    return call["otel_bridge.function.input_pattern"], call.get("otel_bridge.function.output_pattern")


def with_times(span):
    return f"{span.name} {span.ms:.1f}ms {span['otel_bridge.timing']} {span.outcome}"


@pytest.mark.parametrize("case", CASES)
def test_the_tree_and_the_durations_are_the_real_ones(case):
    spans = convert(log(case))
    by_id = {each["id"]: each for each in events(case)}
    by_event = {span[EVENT_ID]: span for span in spans}
    assert_sound(spans)
    stack = [(node, "") for node in TRUTH[case]["nesting"]]
    while stack:
        node, parent = stack.pop()
        span = by_event.pop(node["start_id"])
        assert span.parent == parent
        if node["end_id"]:
            assert (span.end - span.start) / 1e6 == pytest.approx(by_id[node["end_id"]]["duration_ms"], abs=3)
            assert span["otel_bridge.timing"] == "measured"
        else:
            assert span.failed
        stack += [(child, span.id) for child in node["children"]]
    assert by_event == {}


def test_whole_trace():
    spans = convert(log("p7_mutation_plus_new_objects"))
    assert tree(spans, with_times) == snapshot("""\
execute_tool stamp_with_receipt 29.5ms measured ok
  function stamp_with_receipt 29.2ms measured ok
    step strategy_detection 0.2ms measured ok
    step transactional_execution 28.7ms measured ok
      step tree_building 1.2ms measured ok
      step result_unpacking 23.2ms measured ok
        step semantic_analysis 0.1ms measured ok
        step entity_registration 1.4ms measured ok
          step tree_building 1.3ms measured ok
        step modifying 1.8ms measured ok
          step tree_building 1.0ms measured ok
        step semantic_analysis 0.3ms measured ok
        step state_transition 1.5ms measured ok
          step entity_registration 1.4ms measured ok
            step tree_building 1.3ms measured ok
        step modifying 2.4ms measured ok
          step tree_building 1.6ms measured ok
        step modifying 3.6ms measured ok
          step tree_building 1.4ms measured ok
        step state_transition 7.2ms measured ok
          step entity_registration 7.0ms measured ok
            step tree_building 6.9ms measured ok
""")
    assert one(spans, "execute_tool stamp_with_receipt").attributes == snapshot(
        {
            "otel_bridge.kind": "tool",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "measured",
            "gen_ai.operation.name": "execute_tool",
            "otel_bridge.event.id": "d1d6707a-cd39-4450-99b8-bec0a7aee356",
            "gen_ai.tool.name": "stamp_with_receipt",
            "gen_ai.tool.type": "function",
            "otel_bridge.function.strategy": "single_entity_direct",
            "otel_bridge.function.execution_id": "86e5a46a-bf70-4d43-9643-3bbaaaa3fb8d",
            "otel_bridge.function.input_pattern": "one_entity",
            "otel_bridge.entity.input_ids": ["abab077f-6946-4ab4-a3d0-eae7e12b45ea"],
            "otel_bridge.entity.input_types": ["Parcel"],
            "otel_bridge.entity.output_ids": [
                "81f3b97c-3b9d-42a4-ba5e-bc896bc0e5a7",
                "91fbb4f8-c4f1-4f91-98bb-5ed8b3cc2940",
            ],
            "otel_bridge.entity.output_types": ["Parcel", "Receipt"],
            "otel_bridge.entity.sibling_ids": [
                "81f3b97c-3b9d-42a4-ba5e-bc896bc0e5a7",
                "91fbb4f8-c4f1-4f91-98bb-5ed8b3cc2940",
            ],
            "otel_bridge.entity.created_ids": ["91fbb4f8-c4f1-4f91-98bb-5ed8b3cc2940"],
            "otel_bridge.entity.modified_ids": ["81f3b97c-3b9d-42a4-ba5e-bc896bc0e5a7"],
            "otel_bridge.function.output_pattern": "mutated_and_new",
            "otel_bridge.function.resolution_ms": 2.171,
            "otel_bridge.function.execution_ms": 3.715,
            "otel_bridge.function.unpacking_ms": 23.242,
        }
    )


def test_whole_trace_of_a_function_that_raised():
    assert tree(convert(log("fail_function_raises")), with_times) == snapshot("""\
execute_tool reject_parcel 19.0ms measured error
  function reject_parcel 18.1ms inferred error
    step strategy_detection 0.5ms measured ok
    step state_transition 2.1ms measured ok
      step entity_registration 1.9ms measured ok
        step tree_building 1.7ms measured ok
    step state_transition 8.7ms measured ok
      step entity_registration 8.5ms measured ok
        step tree_building 8.1ms measured ok
""")


def test_an_operation_inside_one_of_its_own_name_takes_its_own_end():
    assert tree(convert(log("extra_detachment_objects"))) == snapshot("""\
execute_tool unpack_crate
  function unpack_crate
    step strategy_detection
    step transactional_execution
      step tree_building
      step semantic_analysis
      step state_transition
        step state_transition
          step entity_registration
            step tree_building
      step modifying
        step tree_building
""")


def test_a_cancelled_call_claims_no_duration():
    call = one(convert(log("fail_cancelled")), "execute_tool slow_inspect")
    assert (call.outcome, call["otel_bridge.timing"], call.failed) == ("unfinished", "unknown", True)


def test_a_pair_with_another_candidate_is_a_guess():
    spans = convert(log("concurrent_nested"))
    assert [span.name for span in spans if span.get("otel_bridge.match")] == 2 * ["function slow_inspect"]


def test_the_frameworks_own_serializer_gives_the_same_tree():
    native = convert(log("p7_mutation_plus_new.native-serializer"))
    assert tree(native) == tree(convert(log("p7_mutation_plus_new")))


@pytest.mark.parametrize(
    ("case", "inputs", "outputs", "outputs_of_a_bare_log"),
    [
        ("p1_borrow_one_entity", "fields_of_one", "new", "unknown"),
        ("p2_borrow_many_entities", "fields_of_several", "new", "unknown"),
        ("p3_direct_entity", "one_entity", "new", "unknown"),
        ("p4_mixed", "entity_and_fields", "new", "unknown"),
        ("p5_many_direct", "several_entities", "new", "unknown"),
        ("p6_mutation", "one_entity", "mutated", "mutated"),
        ("p6_mutation_objects", "one_entity", "mutated", "mutated"),
        ("p7_mutation_plus_new", "one_entity", "mutated_and_new", "unknown"),
        ("p7_mutation_plus_new_objects", "one_entity", "mutated_and_new", "mutated_and_new"),
        ("p8_same_type_new", "one_entity", "new_of_same_type", "unknown"),
        ("p9_tuple_output", "one_entity", "several_new", "unknown"),
        ("extra_detachment_objects", "one_entity", "detached", "detached"),
        ("fail_function_raises", "one_entity", None, None),
    ],
)
def test_patterns(case, inputs, outputs, outputs_of_a_bare_log, tmp_path):
    assert patterns(recorded(case, tmp_path)) == (inputs, outputs)
    assert patterns(log(case)) == (inputs, outputs_of_a_bare_log)


def test_config_entities_are_named():
    case = "extra_entity_plus_literals_objects"
    made = [each["config_entity_id"] for each in events(case) if each.get("config_entity_id")]
    assert one(convert(log(case)), "execute_tool book_parcel")["otel_bridge.entity.config_ids"] == made != []


def test_a_call_links_to_the_call_that_produced_its_input(tmp_path):
    first = "p8_same_type_new"
    second = "p9_tuple_output"
    made = TRUTH[first]["calls"][0]["outputs"][0]["ecs_id"]
    taken = TRUTH[second]["inputs"][0]["ecs_id"]
    (tmp_path / "a.jsonl").write_text(log(second).read_text().replace(taken, made))
    spans = convert(tmp_path / "a.jsonl", log(first))
    producer = one(spans, "execute_tool copy_parcel")
    assert [(span.name, span.links) for span in spans if span.links] == [
        ("execute_tool audit_parcel", [(producer.trace, producer.id, {"otel_bridge.link.reason": "input"})])
    ]


def test_a_bare_log_beside_the_subscribers_adds_no_span(tmp_path):
    case = "p8_same_type_new"
    rich = recorded(case, tmp_path)
    assert convert(log(case), rich, "--content", "full") == convert(rich, "--content", "full")


def test_an_execution_whose_own_events_were_lost_keeps_its_name_and_claims_nothing(tmp_path):
    """The framework loses these events from its second synchronous `execute` on."""
    kept = [each for each in events("p3_direct_entity") if each.get("process_name") != "function_execution"]
    spans = convert(write_lines(tmp_path / "log.jsonl", kept))
    execution = one(spans, "function inspect_parcel")
    assert_sound(spans)
    assert (execution.outcome, execution["otel_bridge.timing"], execution.failed) == (None, "unknown", False)
    assert execution["otel_bridge.match"] == "guess"


def test_the_documented_shape(tmp_path):
    """An end is a child of its start, and a failure says why."""
    call = {"function_name": "weigh"}
    records = [
        event("a", "agent.tool_call.start", 0, raw_parameters={"kg": 2}, **call),
        event("b", "processing", 1, "a", phase="started", process_name="function_execution", **call),
        event("c", "processing", 2, "b", phase="started", process_name="input_preparation"),
        event("d", "processed", 4, "c", phase="completed", process_name="input_preparation", duration_ms=2),
        event("e", "processing", 9, "b", phase="started", process_name="execution_finalization"),
        event("f", "processed", 10, "e", phase="completed", process_name="execution_finalization"),
        event("g", "processing", 11, "b", phase="failed", process_name="function_execution", error="scale offline"),
        event("h", "agent.tool_call.failed", 12, "a", error="scale offline", error_type="ValueError", **call),
    ]
    spans = convert(write_lines(tmp_path / "log.jsonl", records), "--content", "summary")
    assert tree(spans, with_times) == snapshot("""\
execute_tool weigh 12.0ms measured error
  function weigh 10.0ms measured error
    step input_preparation 2.0ms measured ok
    step execution_finalization 1.0ms measured ok
""")
    tool = one(spans, "execute_tool weigh")
    assert (tool["error.type"], tool.message) == ("ValueError", "scale offline")
    assert (tool["otel_bridge.function.resolution_ms"], tool["otel_bridge.function.execution_ms"]) == (4, 5)


@pytest.mark.parametrize("inner_parents", [("a", None), ("b", "a")], ids=["siblings", "children"])
@pytest.mark.parametrize("pause_ms", [0, 30])
def test_recursion(inner_parents, pause_ms, tmp_path):
    """The process may pause between starting its stopwatch and stamping the start event."""
    inner_parent, outer_parent = inner_parents
    records = [
        event("a", "walk.start", 0),
        event("b", "walk.start", 0.05 + pause_ms, "a"),
        event("c", "walk.completed", 50, inner_parent, duration_ms=50),
        event("d", "walk.completed", 60, outer_parent, duration_ms=60),
    ]
    spans = convert(write_lines(tmp_path / "log.jsonl", records))
    assert [(span[EVENT_ID], round(span.ms), span.outcome) for span in named(spans, "step walk")] == [
        ("a", 60, "ok"),
        ("b", 50, "ok"),
    ]


def test_overlapping_executions_of_different_functions_need_no_guess(tmp_path):
    def execution(id, ms, name, **fields):
        return event(id, "processing", ms, process_name="function_execution", function_name=name, **fields)

    records = [
        execution("a", 0, "x"),
        execution("b", 0, "y"),
        execution("c", 5, "y", duration_ms=5),
        execution("d", 9, "x", duration_ms=9),
    ]
    spans = convert(write_lines(tmp_path / "log.jsonl", records))
    assert {span.name: (span.ms, span.get("otel_bridge.match")) for span in spans} == {
        "function x": (9, None),
        "function y": (5, None),
    }


@pytest.mark.parametrize(
    ("phase", "outcome"), [("timeout", "error"), ("cancelled", "interrupted"), ("FAILED", "error")]
)
def test_other_endings(phase, outcome, tmp_path):
    records = [event("a", "fetch", 0, phase="started"), event("b", "fetch", 7, phase=phase)]
    (span,) = convert(write_lines(tmp_path / "log.jsonl", records))
    assert (span.name, span.ms, span.outcome) == ("step fetch", 7, outcome)


def test_a_damaged_event_is_named_and_costs_no_other(tmp_path):
    records = events("p3_direct_entity")
    path = write_lines(tmp_path / "log.jsonl", [*records, event("x", "a", 0, timestamp="soon"), event(None, "a", 0)])
    result = cli("import", path, "--output", tmp_path / "out.json")
    assert f"log.jsonl:{len(records) + 1}: an event without a valid timestamp" in result.err
    assert f"log.jsonl:{len(records) + 2}: an event without an id" in result.err
    assert convert(path) == convert(log("p3_direct_entity"))


def test_notes_of_a_newer_version_are_left_out_with_a_warning(tmp_path):
    path = recorded("p8_same_type_new", tmp_path)
    path.write_text(path.read_text().replace('"version": 1', '"version": 2'))
    assert "newer version" in cli("import", path, "--output", "-").err
    assert patterns(path) == ("one_entity", "unknown")


def test_check_names_a_start_without_an_end(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text(log("fail_cancelled").read_text().replace('"2026-', '"2020-'))
    os.utime(path, (1, 1))  # or the call might still be running
    result = cli("check", path)
    assert (result.status, cli("check", log("p9_tuple_output")).status) == (1, 0)
    assert "execute_function slow_inspect has no end" in result.out


@pytest.mark.parametrize("level", ["none", "summary"])
def test_values_stay_behind_below_the_level_full(level, tmp_path):
    path = recorded("p1_borrow_one_entity", tmp_path)
    assert "Porto" in json.dumps([span.attributes for span in convert(path, "--content", "full")])
    assert "Porto" not in cli("import", path, "--content", level, "--output", "-").out
