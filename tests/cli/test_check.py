"""`otel-bridge check`: what it prints, and what it finds in each source."""

import json
import time
from datetime import UTC, datetime

import pytest
from inline_snapshot import snapshot

from tests.sources.claude_mpm.making import FOLDER as MPM
from tests.sources.claude_mpm.making import ShellHook
from tests.sources.round_log.making import MISALIGNED, Logger
from tests.support.event_logs import write_lines
from tests.support.places import RECORDINGS, shared
from tests.support.running import cli, cli_process
from tests.support.transcripts import Writer


def found(*arguments):
    result = cli("check", "--json", *arguments)
    findings = [(each["line"], each["rule"]) for each in json.loads(result.out)["findings"]]
    assert result.status == bool(findings)
    return findings


def test_both_faults_of_the_misaligned_round_log(monkeypatch):
    monkeypatch.chdir(MISALIGNED.parent)
    result = cli("check", MISALIGNED.name)
    assert result.status == 1
    assert result.out.replace("019aa634-0000-7000-8000-00410100000", "#") == snapshot("""\
misaligned.jsonl:8: warmup-holds-prompt: this prompt is filed under the warm-up, #0
misaligned.jsonl:9: round-without-prompt: round #1 starts with message_start, not its prompt
misaligned.jsonl:24: round-without-prompt: round #2 starts with message_start, not its prompt
""")
    assert result.err == "3 findings in 3 traces: 2 round-without-prompt, 1 warmup-holds-prompt.\n"


def test_json_has_the_same_findings():
    document = json.loads(cli("check", MISALIGNED, "--json").out)
    lines = ["{file}:{line}: {rule}: {message}".format(**finding) for finding in document.pop("findings")]
    assert lines == cli("check", MISALIGNED).out.splitlines()
    assert document == {"version": 1, "counts": {"round-without-prompt": 2, "warmup-holds-prompt": 1}, "running": []}


def test_a_clean_log(tmp_path, home):
    path = write_lines(tmp_path / "log", Logger().round().records)
    assert cli("check", path) == (0, "", "No findings in 1 trace.\n")
    assert json.loads(cli("check", path, "--json").out) == {"version": 1, "findings": [], "counts": {}, "running": []}
    assert list(home.rglob("*")) == [home / "project"]


def test_running_work_is_a_fault_only_with_close(tmp_path):
    path = write_lines(tmp_path / "log", ShellHook(start=datetime.now(UTC)).prompt().records)
    result = cli("check", path, "--json")
    (running,) = json.loads(result.out)["running"]
    assert (result.status, running.startswith("round 1 of session session-1"), "--close" in result.err) == (
        0,
        True,
        True,
    )
    assert found(path, "--close") == [(1, "start-without-end")]


def test_standard_input():
    result = cli_process("check", "-", stdin=MISALIGNED.read_bytes())
    assert (result.status, result.out.startswith("<stdin>:8: warmup-holds-prompt: ")) == (1, True)


def test_without_a_path_it_checks_the_history(home):
    writer = Writer(home / ".claude" / "projects" / "shop", start=time.time() - 3 * 86_400)
    writer.prompt()
    assert cli("check").out.startswith(f"{writer.path}:1: start-without-end: ")


def test_damaged_lines_are_findings_and_each_file_is_named(tmp_path):
    for name, writer in (("a", Logger().round()), ("b", ShellHook().prompt().stop())):
        path = write_lines(tmp_path / f"{name}.jsonl", writer.records)
        path.write_text(path.read_text() + '{"cut\n')
    findings = json.loads(cli("check", tmp_path, "--json").out)["findings"]
    assert sorted((each["file"], each["line"], each["rule"]) for each in findings) == [
        (str(tmp_path / "a.jsonl"), 17, "damaged"),
        (str(tmp_path / "b.jsonl"), 3, "damaged"),
    ]


def test_every_finding_is_listed(tmp_path):
    records = Logger().round().records
    assert found(write_lines(tmp_path / "log", records * 200)) == [(n, "duplicate") for n in range(17, 3201)]


@pytest.mark.parametrize("text", [None, "", "Dear diary\n", '{"hello": 1}\n'])
@pytest.mark.parametrize("is_folder", [False, True])
def test_nothing_to_check_is_no_success(tmp_path, text, is_folder):
    if text is not None:
        (tmp_path / "log.jsonl").write_text(text)
    result = cli("check", tmp_path if is_folder else tmp_path / "log.jsonl", "--json")
    assert (result.status, result.out, "error: " in result.err) == (1, "", True)


def test_text_from_the_log_cannot_drive_the_terminal(tmp_path):
    sender = ShellHook().prompt()
    sender.start("\x1b[2J\nfake.jsonl:1: duplicate: \u202e")
    result = cli("check", write_lines(tmp_path / "log", sender.stop().records))
    assert result.out.count("\n") == 1
    assert r"\x1b[2J\nfake.jsonl:1: duplicate: \u202e" in result.out


def assert_finds(path, lines, expected):
    """`lines` are the numbers of those to keep, in their new order."""
    original = path.read_text().splitlines(keepends=True)
    assert found(path, "--close") == []
    path.write_text("".join(original[number - 1] for number in lines))
    assert found(path, "--close") == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([1, 2, 4, 5], [(1, "start-without-end"), (2, "start-without-end")]),
        ([1, 3, 4, 5], [(2, "end-without-start")]),
        ([1, 2, 3, 4, 5, 9, 10], [(6, "round-without-prompt")]),
        ([1, 2, 3, 4, 5, 7, 8, 9, 10], [(6, "round-without-prompt")]),
        ([2, 3, 4, 5], [(4, "round-without-prompt")]),
        ([1, 1, 2, 3, 4, 5], [(2, "duplicate")]),
        ([1, 2, 2, 3, 4, 5], [(3, "duplicate")]),
        ([1, 2, 3, 3, 4, 5], [(4, "duplicate")]),
        ([6, 7, 8, 9, 10, 1, 2, 3, 4, 5], [(7, "out-of-order")]),
    ],
)
def test_faults_in_a_transcript(tmp_path, lines, expected):
    """A round is a prompt, a call, its result, a reply and the summary of the Stop hooks."""
    assert_finds(Writer(tmp_path).round().round().path, lines, expected)


def test_a_result_that_is_stamped_before_its_call_in_a_transcript(tmp_path):
    writer = Writer(tmp_path)
    writer.prompt()
    call = writer.start_call()
    writer.now -= 1.5
    writer.end_call(call)
    writer.stop()
    assert found(writer.path) == [(3, "out-of-order")]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([1, 2, 3, 4], [(1, "start-without-end")]),
        ([1, 2, 3, 5], [(2, "start-without-end")]),
        ([1, 4, 5], [(2, "end-without-start")]),
        ([1, 2, 2, 3, 4, 5], [(3, "duplicate")]),
        ([1, 2, 3, 4, 5, 5], [(6, "out-of-order")]),
    ],
)
def test_faults_in_an_ag_ui_stream(tmp_path, lines, expected):
    run = {"threadId": "t", "runId": "r"}
    message = {"messageId": "m"}
    events = [
        {"type": "RUN_STARTED"} | run,
        {"type": "TEXT_MESSAGE_START", "role": "assistant"} | message,
        {"type": "TEXT_MESSAGE_CONTENT", "delta": "Hello"} | message,
        {"type": "TEXT_MESSAGE_END"} | message,
        {"type": "RUN_FINISHED"} | run,
    ]
    assert_finds(write_lines(tmp_path / "run.jsonl", events), lines, expected)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([1], [(1, "start-without-end")]),
        ([2], [(1, "end-without-start")]),
        ([1, 1, 2], [(2, "duplicate")]),
        ([2, 1], [(1, "out-of-order")]),
    ],
)
def test_faults_in_entity_events(tmp_path, lines, expected):
    path = tmp_path / "events.jsonl"
    path.write_bytes((RECORDINGS / "entity-events" / "fail_unknown_entity.jsonl").read_bytes())
    assert_finds(path, lines, expected)


def test_our_own_output(tmp_path):
    assert cli("import", MISALIGNED, "--output", tmp_path / "spans.jsonl").status == 0
    assert_finds(tmp_path / "spans.jsonl", [1, 1], [(2, "duplicate")] * 10)


def faulted(paths):
    """Those with findings, and under which rules."""
    paths = sorted(paths)
    assert paths
    return {path.name: rules for path in paths if (rules := {rule for _, rule in found(path, "--close")})}


def test_of_the_claude_code_recordings_only_the_killed_ones_are_faulted():
    killed = ("sigkill", "sigkill_resume", "sigterm")
    assert faulted((RECORDINGS / "claude-code").glob("*/")) == {name: {"start-without-end"} for name in killed}


@pytest.mark.third_party
def test_real_claude_code_history_is_clean():
    assert faulted(shared("corpus", "claude-code-real").glob("project-*")) == {}


def test_of_the_claude_mpm_recordings_only_the_failure_that_is_not_posted_is_faulted():
    unposted = [path.name for path in MPM.glob("v*") if "shell" not in path.name]
    assert faulted(MPM.glob("v*")) == {name: {"start-without-end"} for name in unposted}


@pytest.mark.third_party
def test_of_the_entity_recordings_only_those_that_raised_or_were_cancelled_are_faulted():
    cut_short = (
        "extra_registry_only_raises_objects",
        "fail_cancelled",
        "fail_function_raises",
        "fail_unknown_function",
    )
    expected = {f"{name}.jsonl": {"start-without-end"} for name in cut_short}
    assert faulted(shared("corpus", "entity-events").glob("*.jsonl")) == expected


@pytest.mark.third_party
def test_ag_ui_streams_that_are_valid_are_clean():
    folder = shared("corpus", "ag-ui")
    index = json.loads((folder / "recorded" / "index.json").read_text())
    accepted = [name for name, about in index.items() if about["accepted_by_ts_client_1_0_0"] and about["events"]]
    assert faulted(folder / "recorded" / name for name in accepted) == {}
    assert faulted(folder.glob("captured/*/")) == {}
    assert faulted(folder.glob("conformance/ag-ui-validate/valid/*.jsonl")) == {}
    official = faulted(folder.glob("conformance/official-1.0/*.jsonl"))
    assert official == {"truncated-run-reported-as-completed.jsonl": {"start-without-end"}}
