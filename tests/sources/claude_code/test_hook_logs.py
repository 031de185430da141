"""These tests import the logs that other people's hooks leave."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inline_snapshot import snapshot

from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, tree
from tests.support.transcripts import Writer

LOGS = RECORDINGS / "hook-logs"
RECORDED = (RECORDINGS / "claude-code" / "nested_subagent" / "hooks.jsonl").read_text().splitlines()
SECRET = "ghp_" + "Zq8" * 12


def with_timing(spans):
    return tree(spans, lambda span: f"{span.name} [{span.outcome}, {span['otel_bridge.timing']}]")


def test_an_ace_log_gives_a_round_whose_calls_have_no_known_start():
    spans = convert(LOGS / "ace")
    assert_sound(spans)
    assert tree(spans) == snapshot("""\
invoke_agent claude-code
  execute_tool Bash
  execute_tool Read
  execute_tool Read
  invoke_agent research
  execute_tool Task
""")
    assert {span["otel_bridge.timing"] for span in spans if span.kind == "tool"} == {"unknown"}


def test_mastery_has_no_times_and_says_so():
    spans = convert(LOGS / "mastery")
    assert_sound(spans)
    assert sorted(with_timing(spans).splitlines()) == snapshot(
        [
            "  execute_tool Bash [error, unknown]",
            "  execute_tool Bash [ok, unknown]",
            "  execute_tool Read [ok, unknown]",
            "  execute_tool Read [ok, unknown]",
            "  execute_tool Task [ok, unknown]",
            "invoke_agent claude-code [unfinished, unknown]",
        ]
    )


def test_ace_times_its_own_hook(home):
    start = json.loads((LOGS / "ace" / "ace-stop.jsonl").read_text())
    end = start | {"phase": "end", "timestamp": "2026-12-25T05:49:22.254279Z", "execution_time_ms": 250, "exit_code": 1}
    (home / "ace-stop.jsonl").write_text(f"{json.dumps(start)}\n{json.dumps(end)}\n")
    (hook,) = named(convert(home / "ace-stop.jsonl"), "hook ace")
    assert (hook.ms, hook.outcome) == (250, "error")


def test_log_beside_its_transcript_gives_each_span_once(home):
    payloads = []
    session = Writer(home / "logs", fire=payloads.append).round(calls=2).round()
    alone = convert(session.path)
    for event in {payload["hook_event_name"] for payload in payloads}:
        logged = [payload for payload in payloads if payload["hook_event_name"] == event]
        (home / "logs" / f"{event}.json").write_text(json.dumps(logged, indent=2))
    assert sorted(span.id for span in convert(home / "logs")) == sorted(span.id for span in alone)
    session.path.unlink()
    assert sorted(span.name for span in convert(home / "logs")) == [
        *["execute_tool Bash"] * 3,
        *["invoke_agent claude-code"] * 2,
    ]


def test_array_cut_by_an_unlocked_rewrite_keeps_its_whole_entries(home):
    shutil.copytree(LOGS / "mastery", home / "logs")
    path = home / "logs" / "post_tool_use.json"
    path.write_text(path.read_text()[:-60])
    result = cli("import", home / "logs", "--output", home / "out.json")
    assert result.status == 0
    assert f"warning: {path}:" in result.err
    assert named(convert(home / "logs"), "execute_tool Read")[0].outcome == "ok"


@given(st.lists(st.sampled_from(RECORDED), min_size=1, max_size=30), st.booleans())
def test_any_selection_repetition_and_order_is_sound(home, lines, keeps_times):
    path = home / "hooks.jsonl"
    if not keeps_times:
        lines = [json.dumps(json.loads(line)["payload"]) for line in lines]
    path.write_text("".join(f"{line}\n" for line in lines))
    assert_sound(convert(path))


def test_odd_values_in_every_field(home):
    run = {"name": "h", "end_ns": 1, "span_id": "", "exit_code": 0, "verdict": "", "reason": "", "spans": []}
    odd = [None, -1, 1e308, 10**30, True, "", "\ud83d", [], [None], [{}], {"": {}}]
    records = []
    for line in RECORDED[:6]:
        record = json.loads(line)
        records.append(record)
        for value in odd:
            records += [record | {"payload": record["payload"] | {key: value}} for key in record["payload"]]
            records += [record | {key: value} for key in ("received_ns", "hook", "execution_time_ms", "traceparent")]
            records += [record | {"hook": run | {key: value}} for key in run]
    (home / "hooks.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    spans = convert(home / "hooks.jsonl")
    assert_sound(spans)
    assert max(span.end for span in spans) < 2**63


@pytest.mark.parametrize("level", ["none", "summary", "full"])
def test_secrets_reach_no_output(home, level):
    payloads = []
    text = f"private {SECRET}"
    session = Writer(home / "unread", fire=payloads.append)
    session.prompt(text)
    session.call(result=text, command=f"echo {text}")
    session.call("WebFetch", text, failed=True, url=f"https://me:{SECRET}@example.test/")
    session.stop(text)
    (home / "log.json").write_text(json.dumps(payloads))
    output = cli("import", home / "log.json", "--content", level, "--output", "-").out
    assert "execute_tool WebFetch" in output
    assert SECRET[4:] not in output
    assert ("private" in output) == (level != "none")
