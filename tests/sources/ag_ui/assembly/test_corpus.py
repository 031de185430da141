"""Checks the assembler with an outside grader, and on recordings of third parties."""

import json

import pytest

from tests.sources.ag_ui.making import runs
from tests.support.event_logs import read_lines
from tests.support.grader import assert_all_right
from tests.support.places import shared
from tests.support.running import convert
from tests.support.spans import assert_sound

pytestmark = pytest.mark.third_party


@pytest.mark.real
def test_the_grader_passes_every_captured_case():
    cases = sorted(shared("corpus", "ag-ui", "captured").glob("*/"))
    assert_all_right("ag-ui", cases)


def test_each_recording_of_the_benchmark_is_one_sound_trace_with_its_calls_and_its_status():
    folder = shared("corpus", "ag-ui", "recorded")
    together = convert(folder)
    assert_sound(together)
    traces = []
    for path in sorted(folder.glob("*/response.jsonl")):
        events = read_lines(path)
        spans = convert(path)
        (run,) = runs(spans)
        traces.append(run.trace)
        if not events:
            assert run.failed, path
            continue
        calls = {each["toolCallId"] for each in events if "toolCallId" in each}
        assert sorted(span["gen_ai.tool.call.id"] for span in spans if span.kind == "tool") == sorted(calls), path
        assert run.failed == any(each["type"] == "RUN_ERROR" for each in events), path
        measured = json.loads(path.with_name("metadata.json").read_text())["timing"]
        assert run.ms == pytest.approx(measured["total_time_ms"], abs=0.001), path
        assert run["otel_bridge.time_to_first_event_ms"] == round(measured["time_to_first_event_ms"], 3), path
        assert [span for span in spans if span["otel_bridge.timing"] == "measured"] == [run], path
        assert "otel_bridge.stream.characters_per_second" not in run.attributes
    assert len(traces) == 74
    assert sorted(traces) == sorted({span.trace for span in together})


def test_every_conformance_stream_gives_sound_trees():
    paths = sorted(shared("corpus", "ag-ui", "conformance").rglob("*.jsonl"))
    each_alone = [convert(path) for path in paths]
    assert len(paths) > 50
    assert all(each_alone)
    assert_sound([span for spans in each_alone for span in spans])


def test_the_official_streams_give_the_official_messages():
    folder = shared("corpus", "ag-ui", "conformance", "official-1.0")
    for name, expected in json.loads((folder / "index.json").read_text()).items():
        spans = sorted(convert(folder / f"{name}.jsonl", "--content", "summary"), key=lambda span: span.start)
        said = [span["otel_bridge.summary"] for span in spans if span.kind == "message"]
        wanted = [each for each in expected["message_contents"] if isinstance(each, str) and each]
        assert said == [each.strip() for each in wanted], name
