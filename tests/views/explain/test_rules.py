"""Each rule finds its planted cause, and keeps quiet about what only looks like it."""

import pytest

from otel_bridge.views.explain.labels import what_it_runs
from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.views.explain.making import CachingSession, findings, rules

RECORDED = RECORDINGS / "claude-code"


@pytest.fixture
def session(tmp_path):
    session = CachingSession(tmp_path)
    session.prompt()
    return session


def marked(session, attribute):
    return [span for span in convert(session.path) if span.get(attribute) is not None]


@pytest.mark.parametrize(
    ("pause", "one_hour_cache", "model", "cause"),
    [
        (600, False, None, "idle"),
        (600, True, None, "unknown"),
        (4000, True, None, "idle"),
        (10, False, "claude-opus-4-5", "model_change"),
        (10, False, None, "unknown"),
    ],
)
def test_a_cache_break_has_its_tokens_cost_and_cause(session, pause, one_hour_cache, model, cause):
    session.one_hour_cache = one_hour_cache
    session.stop()
    session.now += pause
    session.cached = 0
    session.model = model or session.model
    session.round()

    (call,) = marked(session, "otel_bridge.cache.lost_tokens")
    (finding,) = findings(session.path)
    assert call["otel_bridge.cache.break_cause"] == cause
    assert (finding["rule"], finding["span_ids"], finding["tokens"]) == ("cache_break", [call.id], 40_200)
    input_price = 5e-6 if model else 3e-6
    write_factor = 2 if one_hour_cache else 1.25
    assert finding["cost_usd"] == pytest.approx(40_200 * input_price * (write_factor - 0.1))


def test_a_pause_that_kept_the_cache_a_compaction_and_a_rewind_are_no_cache_breaks(session):
    session.stop()
    session.now += 4000
    session.prompt()
    session.call()
    session.compact()
    session.stop()
    session.context = 20_000
    session.cached = 0
    session.round()
    assert rules(session) == []


def test_a_subagents_first_call_is_no_cache_break(session):
    call = session.start_call("Task", prompt="Look around", description="Look")
    session.row("user", isSidechain=True, parentUuid=None, message={"role": "user", "content": "Look around"})
    cached = session.cached
    session.cached = 0
    session.respond({"type": "text", "text": "Seen."}, isSidechain=True)
    session.cached = cached
    session.end_call(call)
    session.stop()
    assert "agent" in {span.kind for span in convert(session.path)}
    assert rules(session) == []


def test_a_large_result_is_charged_for_every_later_call_of_the_session(session):
    session.run("cat build.log", "x" * 100_000)
    session.stop()
    for number in range(4):
        session.prompt()
        session.run(f"touch {number}")
        session.stop()

    (finding,) = findings(session.path)
    largest = max(
        marked(session, "otel_bridge.tool.result_bytes"), key=lambda span: span["otel_bridge.tool.result_bytes"]
    )
    assert largest["otel_bridge.tool.result_bytes"] == 100_002
    assert (finding["rule"], finding["span_ids"], finding["tokens"]) == ("large_result", [largest.id], 25_000 * 9)
    assert finding["cost_usd"] == pytest.approx(25_000 * 3e-6 * (1.25 + 8 * 0.1))
    assert finding["estimates"] == ["tokens", "cost_usd"]


@pytest.mark.parametrize("look_alike", ["image", "compacted"])
def test_a_large_result_that_is_not_carried_is_no_finding(session, look_alike):
    session.run("cat build.log", "x" * 100_000)
    if look_alike == "image":
        session.context -= 24_000
    else:
        session.run("touch first")
        session.compact()
    for number in range(12):
        session.run(f"touch {number}")
    session.stop()
    assert rules(session) == []


def test_the_same_call_with_the_same_result_is_a_loop(session):
    for number in range(3):
        session.run("npm ls left-pad", "empty", description=f"Attempt {number}")
        session.call("Read", file_path=f"{number}.js")
    session.stop()

    (finding,) = findings(session.path)
    assert (finding["rule"], len(finding["span_ids"])) == ("repeated_call", 3)
    assert "npm ls left-pad" in finding["message"]
    counts = [span["otel_bridge.tool.same_results"] for span in marked(session, "otel_bridge.tool.repeat_of")]
    assert counts == [2, 3]


def test_failures_in_a_row_are_a_loop_although_their_text_differs(session):
    for number in range(4):
        session.run("pytest", f"Exit code 1\n1 failed in 0.{number}s", failed=True)
    session.stop()
    (finding,) = findings(session.path)
    assert (finding["rule"], len(finding["span_ids"])) == ("failure_loop", 4)


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.parametrize("between", ["edit", "sed", "sleep", "prompt"])
def test_a_call_that_is_repeated_after_a_change_is_no_loop(session, between, failed):
    for number in range(4):
        session.run("pytest", "the same", failed=failed)
        if between == "edit":
            session.call("Edit", file_path="app.py", new_string=str(number))
        elif between == "sed":
            session.run(f"sed -i s/a/{number}/ app.py")
        elif between == "sleep":
            session.run("sleep 5")
        else:
            session.stop()
            session.prompt()
    session.stop()
    assert rules(session) == []


def test_polling_a_background_job_is_no_loop(session):
    session.run("make world", run_in_background=True)
    for _ in range(4):
        session.call("BashOutput", "still running", bash_id="1")
    for _ in range(4):
        session.run("tail build.log", "compiling")
    for _ in range(4):
        session.run("sleep 2 && gh run view 7", "queued")
    session.stop()
    assert rules(session) == []


def test_slow_commands_are_grouped_by_what_they_run_and_the_costliest_comes_first(session):
    session.run("pytest -q tests/a.py", seconds=99)
    session.run("git add -A && git commit -m 'One; two'", seconds=89)
    session.run("cd app && git commit -m Three", seconds=99)
    session.stop()
    found = [(each["rule"], each["message"].split("`")[1], each["time_ms"]) for each in findings(session.path)]
    assert found == [("slow_call", "git commit", 190_000), ("slow_call", "pytest", 100_000)]


@pytest.mark.parametrize("command", ["cd app && git log --oneline", "chmod +x run.sh"])
def test_a_quick_command_that_took_minutes_in_a_history_has_probably_waited(command, session):
    session.run(command, seconds=100)
    session.stop()
    (finding,) = findings(session.path)
    assert (finding["rule"], finding["estimates"]) == ("long_wait", ["time_ms"])
    assert "probably waited for permission" in finding["message"]
    assert "faster" not in finding["message"]


def test_a_command_that_is_a_small_part_of_its_round_is_not_slow(session):
    session.run("pytest", seconds=50)
    session.now += 280
    session.stop()
    assert rules(session) == []


@pytest.mark.parametrize(("seconds", "expected"), [(200, ["long_wait"]), (20, [])])
def test_a_long_wait_is_the_persons_time_and_not_the_tools(session, seconds, expected):
    call = session.start_call("AskUserQuestion", questions=[])
    session.now += seconds
    session.end_call(call)
    session.stop()
    assert rules(session) == expected


def test_failed_requests():
    (finding,) = findings(RECORDED / "api_retry" / "projects")
    assert finding["rule"] == "api_retries"
    assert finding["time_ms"] > 0


def test_one_quick_retry_is_no_finding(session):
    session.row("system", subtype="api_error", error={"status": 529}, retryAttempt=1)
    session.stop()
    assert [span["otel_bridge.retries"] for span in marked(session, "otel_bridge.retries")] == [1]
    assert rules(session) == []


def test_healthy_recordings_have_no_findings():
    troubled = {path.parent.name for path in RECORDED.glob("*/projects") if findings(path, "--since", "2000-01-01")}
    with_planted_faults = ("api_", "hook_block", "sdk_interrupt", "subagent_error")
    assert {name for name in troubled if not name.startswith(with_planted_faults)} == set()


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("CI=1 .venv/bin/pytest -q | tail", "pytest"),
        ("git -C app commit -m 'a && b'", "git commit"),
        ("timeout 60 npm run build", "npm run build"),
        ("python -m pytest tests", "python -m pytest"),
        ("for n in 1 2; do \\ go test ./...; done", "go test"),
        ("git status", "git status"),
        ("make fmt && make test; make fmt", "make fmt && make test"),
        ("a; b; c; d; e", "a && b && c && …"),
        ("# only a comment", ""),
    ],
)
def test_what_a_command_runs(command, label):
    assert what_it_runs(command) == label


@pytest.mark.parametrize(("hook_ms", "expected"), [(15_000, ["slow_hook"]), (300, [])])
def test_a_slow_hook(session, hook_ms, expected):
    session.stop()
    session.now += hook_ms / 1000
    infos = [{"command": "./save-notes.sh", "durationMs": hook_ms}]
    session.row("system", subtype="stop_hook_summary", hookInfos=infos)
    assert rules(session) == expected


def test_a_blocked_stop_has_the_tokens_of_the_calls_that_it_added():
    (finding,) = findings(RECORDED / "hook_block" / "projects")
    last_call = [span for span in convert(RECORDED / "hook_block" / "projects") if span.kind == "model"][-1]
    assert finding["rule"] == "blocked_stop"
    assert finding["tokens"] == last_call["gen_ai.usage.input_tokens"] + last_call["gen_ai.usage.output_tokens"]


def test_a_stop_hook_that_fails_without_blocking_is_no_finding(session):
    session.stop()
    infos = [{"command": "./notify.sh", "durationMs": 40}]
    errors = ["Failed with non-blocking status code: no display"]
    session.row("system", subtype="stop_hook_summary", hookInfos=infos, hookErrors=errors)
    assert [span.failed for span in convert(session.path) if span.kind == "hook"] == [True]
    assert rules(session) == []
