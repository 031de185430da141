"""`trace_events` passes every event on unchanged, traces the runs, and records them with their secrets masked."""

import asyncio
import copy
import json
import random
import time

import pytest
from opentelemetry import trace

from otel_bridge import configure
from otel_bridge.ag_ui import trace_events
from otel_bridge.sources.ag_ui.api import deltas, recorder
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from tests.sources.ag_ui.assembly.test_robustness import STREAMS, mistyped
from tests.sources.ag_ui.making import CAPTURED, call, event, finished, request, runs, sse, started, text, untimed, user
from tests.support.event_logs import read_lines
from tests.support.running import convert
from tests.support.spans import assert_sound, one, tree

EVENTS = untimed([started(), *text((1, "Good "), (2, "day")), finished(3)])
TREE = "invoke_agent ag-ui\n  message\n"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CALLER = "00f067aa0ba902b7"


def pass_sync(source, take=None, **options):
    """Return the events that come out of the wrapper: all of them, or the first `take`."""
    stream = trace_events(source, **options)
    passed = list(stream) if take is None else [next(stream) for _ in range(take)]
    stream.close()
    return passed


def pass_async(source, take=None, **options):
    """Do as `pass_sync` does, with an async generator."""

    async def events():
        try:
            for each in source:
                yield each
        finally:
            if hasattr(source, "close"):
                source.close()

    async def consume():
        stream = trace_events(events(), **options)
        passed = [each async for each in stream] if take is None else [await anext(stream) for _ in range(take)]
        await stream.aclose()
        return passed

    return asyncio.run(consume())


@pytest.fixture(params=[pass_sync, pass_async])
def passing(request):
    return request.param


def test_the_very_same_events_come_out_unchanged(passing, traced):
    events = read_lines(CAPTURED / "langgraph-subagent" / "run1.jsonl")
    before = copy.deepcopy(events)
    assert list(map(id, passing(events))) == list(map(id, events))
    assert events == before
    assert_sound(traced())
    assert tree(traced()) == tree(convert(CAPTURED / "langgraph-subagent"))


def test_events_are_stamped_as_they_arrive(passing, traced):
    def slowly():
        for each in EVENTS:
            if each["type"] == "RUN_STARTED" or each.get("delta") == "day":
                time.sleep(0.06)
            yield each

    passing(slowly(), agent="greeter", stall_ms=50, request=request(user()))
    run = one(traced(), "invoke_agent greeter")
    assert run["otel_bridge.time_to_first_event_ms"] >= 60
    assert (run["otel_bridge.stream.stalls"], run["otel_bridge.prompt.length"]) == (1, 5)


@pytest.mark.parametrize("pieces", [[sse(EVENTS).decode()], [bytes([byte]) for byte in sse(EVENTS)]])
def test_events_may_be_text_or_bytes(pieces, traced):
    assert list(trace_events(pieces)) == pieces
    assert tree(traced()) == TREE


def test_the_agents_exception_passes_and_fails_the_run(passing, traced):
    def failing():
        yield from EVENTS[:3]
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        passing(failing())
    assert tree(traced()) == "invoke_agent ag-ui [error: KeyError]\n  message [interrupted]\n"


@pytest.mark.parametrize(
    ("take", "expected"), [(3, "invoke_agent ag-ui [unfinished: cancelled]\n  message [unfinished]\n"), (6, TREE)]
)
def test_a_consumer_that_stops_closes_the_agent(passing, traced, take, expected):
    source = (each for each in EVENTS)
    passing(source, take)
    assert source.gi_frame is None
    assert tree(traced()) == expected


def test_a_cancelled_task_stays_cancelled(traced):
    async def hanging():
        yield EVENTS[0]
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    async def consume():
        return [each async for each in trace_events(hanging())]

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(consume())
    assert tree(traced()) == "invoke_agent ag-ui [unfinished: cancelled]\n"


@pytest.mark.parametrize("broken", ["__init__", "take", "close"])
def test_a_fault_in_tracing_never_reaches_the_stream(passing, broken, traced, monkeypatch, swallowed):
    monkeypatch.setattr(RunAssembler, broken, lambda *_: 1 / 0)
    assert passing(EVENTS) == EVENTS
    assert {type(fault) for fault in swallowed} == {ZeroDivisionError}
    swallowed.clear()


@pytest.mark.parametrize("seed", range(20))
def test_wrong_values_are_no_fault(seed, traced, tmp_path):
    chance = random.Random(seed)
    asked, *events = mistyped(chance.choice(STREAMS), chance)
    assert pass_sync(events, request=asked, record=tmp_path) == events
    assert_sound(traced())
    assert tree(convert(tmp_path)).count("\n") >= len(traced()) > 0


def test_what_is_no_event_passes_and_makes_nothing(passing, traced):
    things = [None, 5, object(), {"type": 1}, [1], "text", ValueError()]
    assert passing(things) == things
    assert traced() == []


def test_without_a_provider_nothing_happens(passing):
    assert passing(EVENTS) == EVENTS


def test_the_parent_is_the_caller_or_the_current_span(traced):
    pass_sync(EVENTS, traceparent=f"00-{TRACE}-{CALLER}-01")
    pass_sync(EVENTS, traceparent=f"00-{TRACE}-{CALLER}-00")  # This caller is not sampled.
    with trace.get_tracer("app").start_as_current_span("handler"):
        stream = trace_events(EVENTS, traceparent="nonsense")
    list(stream)
    remote, local = runs(traced())
    assert (remote.trace, remote.parent, local.parent) == (TRACE, CALLER, one(traced(), "handler").id)


def test_the_spans_of_a_long_run_go_out_while_it_runs(traced):
    messages = []
    for number in range(400):
        messages += untimed(text((0, "a"), key=f"m{number}"))
    stream = trace_events([EVENTS[0], *messages, EVENTS[-1], *EVENTS])
    for _ in messages:
        next(stream)
    assert len(traced()) > 100
    list(stream)
    assert_sound(traced())
    assert [run["otel_bridge.stream.chunks"] for run in runs(traced())] == [400, 2]
    assert len(traced()) == 403


def test_the_answer_may_come_before_the_asking_stream_is_closed(traced):
    asks = trace_events(untimed([started(), event("CUSTOM", name="on_interrupt"), finished(1)]))
    for _ in range(3):
        next(asks)
    answer = request(run="r2", forwardedProps={"command": {"resume": True}})
    pass_sync(untimed([started(run="r2"), finished(1)]), request=answer)
    assert one(traced(), "wait approval")["otel_bridge.timing"] == "measured"
    asks.close()


@pytest.mark.parametrize("case", ["langgraph-approval-legacy", "langgraph-subagent", "pydantic-approval-denied"])
def test_a_recording_gives_the_spans_that_were_made_live(case, traced, tmp_path):
    for path in sorted((CAPTURED / case).glob("*.jsonl")):
        asked = json.loads(path.with_suffix(".request.json").read_text())
        pass_sync(
            read_lines(path), request=asked, record=tmp_path / "new", agent="a", traceparent=f"00-{TRACE}-{CALLER}-01"
        )

    def facts(spans):
        return sorted((span.start, span.end, span.name, span.trace, sorted(span.attributes.items())) for span in spans)

    assert facts(convert(tmp_path / "new")) == facts(traced())
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "new").iterdir()} == {0}


def test_a_recording_needs_no_provider_and_says_why_it_ends(tmp_path):
    pass_sync(EVENTS, 3, record=tmp_path)
    pass_sync(EVENTS, record=tmp_path)
    assert [(run.get("error.type"), run["agui.events.count"]) for run in runs(convert(tmp_path))] == [
        ("cancelled", 3),
        (None, 6),
    ]


def test_a_secret_that_is_streamed_in_pieces_is_masked_in_the_recording(tmp_path):
    said = "Use sk-ant-api03-Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7 and password=Zq7Zq7 please"
    pieces = [said[n : n + 6] for n in range(0, len(said), 6)]
    start, *contents, end = text(*((0, piece) for piece in pieces))
    echoed = []
    for content in contents:
        raw = {"event": "on_chat_model_stream", "run_id": "m", "data": {"chunk": {"content": content["delta"]}}}
        echoed.append(event("RAW", event=raw))
        echoed.append(content | {"rawEvent": raw})

    chunks = [event("TEXT_MESSAGE_CHUNK", delta=piece) for piece in pieces]
    chunks[0]["messageId"] = "c"  # Only the first chunk has to name its message.
    events = [started(), start, *echoed, end, *call("c", "t", 0, 0, '{"token":"Zq7"}'), *chunks, finished(0)]
    pass_sync(events, record=tmp_path, request=request(user(content=said)))
    assert [path.name for path in tmp_path.iterdir() if "Zq7" in path.read_text()] == []
    summaries = [
        span["otel_bridge.summary"] for span in convert(tmp_path, "--content", "summary") if span.kind != "tool"
    ]
    assert summaries == ["Use [masked] and password=[masked] please"] * 3


def test_a_recording_that_fails_costs_neither_stream_nor_trace(traced, tmp_path, swallowed, monkeypatch):
    (tmp_path / "file").touch()
    assert pass_sync(EVENTS, record=tmp_path / "file") == EVENTS
    monkeypatch.setattr(recorder, "prepare_folder", lambda folder: None)
    assert pass_sync(EVENTS, record=tmp_path / "gone") == EVENTS
    assert tree(traced()) == TREE * 2
    assert [str(fault).rpartition(": ")[2] for fault in swallowed] == ["it is a file", "No such file or directory"]
    swallowed.clear()


def test_a_bad_threshold_is_refused_at_once():
    with pytest.raises(ValueError, match="stall_ms"):
        trace_events(EVENTS, stall_ms=0)


def test_a_secret_in_a_patch_is_masked_in_the_recording(tmp_path):
    patch = [{"op": "add", "path": path, "value": value} for path, value in (("/db/password", "Zq7"), ("/n", "Porto"))]
    events = [started(), event("STATE_DELTA", 0, delta=patch), event("ACTIVITY_DELTA", 0, patch=patch), finished(0)]
    pass_sync(events, record=tmp_path)
    (recorded,) = (path.read_text() for path in tmp_path.iterdir())
    assert (recorded.count("Zq7"), recorded.count("Porto"), patch[0]["value"]) == (0, 2, "Zq7")


def test_a_secret_is_masked_where_a_long_text_is_written_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(deltas, "_MAX_HELD_LINES", 100)
    said = "Use sk-ant-api03-Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7 and password=Zq7Zq7 please. " * 40
    pieces = [said[n : n + 3] for n in range(0, len(said), 3)]
    pass_sync([started(), *text(*((0, piece) for piece in pieces)), finished(0)], record=tmp_path)
    (path,) = tmp_path.iterdir()
    recorded = [each["delta"] for each in read_lines(path) if "delta" in each]
    assert ("".join(recorded), len(recorded)) == ("Use [masked] and password=[masked] please. " * 40, len(pieces))


@pytest.mark.parametrize(("level", "expected"), [("none", None), ("summary", "Use [masked] now")])
def test_the_content_policy_applies_to_live_spans(traced, level, expected):
    configure(content=level, mask=[r"ACME-\d+"])
    pass_sync(EVENTS, request=request(user(content="Use ACME-42 now")), agent="ACME-42")
    assert one(traced(), "invoke_agent [masked]").get("otel_bridge.summary") == expected
    assert "ACME" not in repr(traced())
