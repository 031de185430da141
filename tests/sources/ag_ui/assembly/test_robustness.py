"""Checks streams that are cut, repeated, mistyped, huge or full of secrets."""

import copy
import gc
import json
import random
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_bridge.assembly.assembler import FileInfo, Options, Output
from otel_bridge.model.findings import Location
from otel_bridge.privacy.level import Level
from otel_bridge.sources.ag_ui.assembly import threads, totals, tree
from otel_bridge.sources.ag_ui.source import SOURCE
from tests.sources.ag_ui.making import (
    CAPTURED,
    asks_for,
    assemble,
    call,
    event,
    finished,
    request,
    result,
    started,
    text,
    tool_message,
    untimed,
    user,
)
from tests.support.event_logs import read_lines, write_lines
from tests.support.running import cli


def captured_records(folder):
    """Return each run of a captured case, with its request before it."""
    records = []
    for path in sorted(folder.glob("run*.jsonl")):
        records.append(json.loads(path.with_suffix(".request.json").read_text()))
        records += read_lines(path)
    return records


# No captured run has these events.
RARE = [
    request(user(), asks_for("z", "pick"), tool_message("z"), tools=[{"name": "pick"}], resume=[{"interruptId": "i"}]),
    started(),
    event("SUBAGENT_STARTED", 1, subagentRunId="s", name="a", parentToolCallId="c", parentSubagentRunId="t"),
    event("STEP_STARTED", 2, stepName="x", subagentRunId="s"),
    event("TEXT_MESSAGE_CHUNK", 4, messageId="m", delta="a", subagentRunId="s"),
    event("TEXT_MESSAGE_CHUNK", 6, delta="a", subagentRunId="u"),
    event("TOOL_CALL_CHUNK", 8, toolCallId="c", toolCallName="t", delta="{}"),
    event("THINKING_START", 9),
    event("THINKING_TEXT_MESSAGE_CONTENT", 10, delta="a"),
    result("c", 12, [{"type": "image", "source": {"type": "data", "value": "AA", "mimeType": "a/b"}}]),
    event("SUBAGENT_ERROR", 14, subagentRunId="s", message="x", code="y"),
    event("ACTIVITY_SNAPSHOT", 16, messageId="a", activityType="b", content={}),
    event("ARTIFACT_CREATED", 18, artifact={"id": "a", "size": 5}, content="x"),
    event("STATE_DELTA", 20, delta=[{}]),
    event("HITL_PROMPT", 22, id="h", prompt="?"),
    event("HITL_RESPONSE", 24, id="h", response={"approved": True}),
    event("USAGE_METADATA", 26, input_tokens=1, output_tokens=2, model="gpt-4o"),
    event("CUSTOM", 28, name="otel_bridge.broke_off", value={"reason": "x", "status": 500}),
    finished(30, outcome={"type": "success", "pendingToolCallIds": ["c"]}),
]
STREAMS = [RARE, *map(captured_records, sorted(CAPTURED.glob("*-*")))]
WRONG = [None, True, 0, -1, 1e308, 10**30, "", "x", "\ud83d", "{", [], [[]], [{}], ["x"], {}, {"type": []}, {"a": {}}]
SECRET = "sk-ant-api03-Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7"
PASSWORD = "hunter2-Zq7"


def mistyped(records, chance):
    """Replace some values, at any depth, by values of the wrong kind."""
    records = copy.deepcopy(records)
    for _ in range(chance.randrange(1, 30)):
        holder = chance.choice(records)
        while holder:
            key = chance.choice(list(holder)) if isinstance(holder, dict) else chance.randrange(len(holder))
            if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.8):
                holder[key] = copy.deepcopy(chance.choice(WRONG))
                break
            holder = holder[key]
    return records


def disordered(records, chance):
    """Cut, repeat and shuffle the records, and mix them with another stream."""
    pool = [*records, *chance.choice(STREAMS)]
    mixed = []
    for _ in range(chance.randrange(1, 6)):
        start = chance.randrange(len(pool))
        part = pool[start : start + chance.randrange(1, 80)]
        mixed += chance.sample(part, len(part)) if chance.random() < 0.3 else part * chance.randrange(1, 3)
    return untimed(mixed) if chance.random() < 0.3 else mixed


def test_every_truncation_gives_a_sound_tree():
    for records in STREAMS:
        for length in range(2, len(records), 1 + len(records) // 40):
            assert assemble(records[:length])
            assemble(records[length:])


@settings(max_examples=300)
@given(st.sampled_from(range(len(STREAMS))), st.integers(), st.sampled_from(Level), st.sampled_from([0, 2, 256]))
def test_any_disorder_and_any_wrong_value_gives_sound_trees(index, seed, level, held):
    chance = random.Random(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree, "_MAX_HELD_DRAFTS", held)
        assemble(disordered(STREAMS[index], chance), level=level)
        assemble(mistyped(STREAMS[index], chance), level=level)


def test_open_work_is_limited_and_none_of_it_is_lost(monkeypatch):
    monkeypatch.setattr(tree, "MAX_OPEN_CALLS", 20)
    opened = [
        event(name, n * 2, toolCallId=f"c{n}", messageId=f"m{n}", stepName=f"s{n}", subagentRunId=f"a{n % 30}")
        for n in range(300)
        for name in ("TOOL_CALL_START", "TEXT_MESSAGE_START", "STEP_STARTED")
    ]
    out = Output()
    spans = assemble(started(), opened, finished(900), out=out)
    assert sum(span.kind in ("tool", "message", "step") for span in spans) == 900
    assert sum(finding.rule == "over-limit" for finding in out.findings) == 1


@pytest.mark.parametrize("is_one_run", [True, False])
def test_memory_follows_open_work(is_one_run, monkeypatch):
    monkeypatch.setattr(threads, "_THREADS_REMEMBERED", 500)
    monkeypatch.setattr(totals, "_MAX_INTERVALS", 500)
    out = Output()
    assembler = SOURCE.assembler(out, Options(Level.FULL, prices=False))
    assembler.begin(FileInfo("a", 0, {}))

    def blocks_after(turns):
        for n in turns:
            work = [
                *text((None, "a"), (None, "b"), key=f"m{n}"),
                *call(f"c{n}", "t", None, None),
                result(f"c{n}", None),
            ]
            if not is_one_run:
                work = [started(None, f"r{n}", f"t{n}"), *work, finished(None)]
            for record in work:
                assembler.feed(record, Location("a", 1))
            out.take()
        gc.collect()
        return sys.getallocatedblocks()

    # The first half fills the bounded tables. A leak of one object a turn would add 2,000 blocks in the second.
    first = blocks_after(range(2000))
    second = blocks_after(range(2000, 4000))
    assert second - first < 500


@pytest.mark.parametrize("level", list(Level))
def test_no_secret_reaches_any_output(level, tmp_path):
    url = f"https://me:{PASSWORD}@example.com/?key={PASSWORD}"
    login = {"credentials": {"pin": PASSWORD}}
    pieces = [(10 + n, SECRET[n : n + 5]) for n in range(0, len(SECRET), 5)]
    arguments = json.dumps({"password": PASSWORD, "command": f"curl {url}", **login})
    model = {"run_id": "m", "metadata": {"ls_model_name": SECRET}}
    interrupt = {"id": SECRET, "reason": f"use {url}", "message": url}
    path = write_lines(
        tmp_path / "run.jsonl",
        [
            request(user(content=f"{SECRET} {url}"), state=login),
            started(thread=SECRET),
            *text(*pieces),
            event("STEP_STARTED", 60, stepName=SECRET),
            *call(SECRET, "t", 70, 80, arguments),
            result(SECRET, 90, json.dumps(login), isError=True),
            event(
                "RAW",
                91,
                event={"event": "on_chat_model_start", "data": {"input": {"messages": [[user(content=url)]]}}} | model,
            ),
            event("RAW", 92, event={"event": "on_chat_model_end", "data": {"output": {"content": SECRET}}} | model),
            event("SUBAGENT_STARTED", 93, subagentRunId="s", name=SECRET, description=url),
            event("ACTIVITY_SNAPSHOT", 94, messageId="a", activityType=SECRET, content=login),
            event("CUSTOM", 95, name="on_interrupt", value=json.dumps(login)),
            event("TEXT_MESSAGE_END", 96, messageId=SECRET),
            finished(100, outcome={"type": "interrupt", "interrupts": [interrupt]}),
            started(200, "r2", SECRET),
            event("RUN_ERROR", 300, message=f"{url} refused {SECRET}", code=SECRET),
            started(400, SECRET),
        ],
    )
    outputs = [
        cli("import", path, "--content", level, "--output", "-"),
        *(cli(*command, path) for command in (["show", "--all"], ["report"], ["check", "--close"])),
    ]
    assert "wait" in outputs[0].out
    assert [output for output in outputs if "Zq7" in output.out + output.err] == []


def test_a_summary_masks_a_secret_field_at_any_depth():
    arguments = {"credentials": {"pin": PASSWORD}}
    for _ in range(8):
        arguments = {"a": arguments}
    spans = assemble(started(), call("c", "t", 10, 20, json.dumps(arguments)), result("c", 30), level="summary")
    (summary,) = (span["otel_bridge.summary"] for span in spans if span.kind == "tool")
    assert '"credentials":"[masked]"' in summary
    assert PASSWORD not in summary
