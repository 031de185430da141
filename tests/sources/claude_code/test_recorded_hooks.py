"""The hook runs that a transcript records are spans, once each, and their time is nobody else's."""

import shutil
import time
from pathlib import Path

import pytest

from otel_bridge.install.hook_lines import SAFE_PREFIX, our_hook, wrapped
from otel_bridge.sources.claude_code.live.hooks import HOOK_STYLE
from tests.sources.claude_code.timed import TimedWriter, interval, nanoseconds
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import by_id, named, one, tree
from tests.views.report.making import report

CASE = RECORDINGS / "histories" / "recorded-hooks"
STATE = Path("/home/dev/state")
FAILURE = "Failed with non-blocking status code: no config"


@pytest.fixture
def session(tmp_path):
    return TimedWriter(tmp_path)


def answer(session, seconds):
    session.at(seconds).respond({"type": "text", "text": "Done."})


def summary(session, *hooks, **fields):
    """Write the summary of a Stop. A hook is a command, or a command and its duration."""
    infos = [
        {"command": hook} if isinstance(hook, str) else {"command": hook[0], "durationMs": hook[1]} for hook in hooks
    ]
    session.row("system", subtype="stop_hook_summary", hookInfos=infos, toolUseID="stop", **fields)


def hooks(spans):
    found = [span for span in spans if span.kind == "hook"]
    return sorted((span.name, *interval(span), span.outcome, span["otel_bridge.timing"]) for span in found)


def test_recorded_hooks_are_spans_and_count_in_the_report():
    spans = convert(CASE)
    lint = one(spans, "hook lint.sh")
    notes = one(spans, "hook save-notes.sh")
    assert (lint.ms, lint.failed, lint["otel_bridge.hook.event"]) == (4000, True, "PostToolUse")
    assert (notes.ms, notes.failed, notes["otel_bridge.hook.event"]) == (20_000, False, "Stop")
    assert [by_id(spans)[hook.parent].kind for hook in (lint, notes)] == ["tool", "round"]
    tables = report(CASE)
    assert (len(tables["hooks"]), tables["rounds"][0]["hooks_ms"]) == (2, 24_000)
    assert named(spans, "chat claude-sonnet-4-6")[1].start == lint.end


def test_the_hooks_that_blocked_in_a_real_session():
    spans = convert(RECORDINGS / "claude-code" / "hook_block" / "projects")
    denied = [span for span in spans if span.kind == "hook" and span.outcome == "denied"]
    assert [(span.name, span["otel_bridge.hook.event"]) for span in denied] == [
        ("hook echo", "PreToolUse"),
        ("hook grep", "Stop"),
    ]


@pytest.mark.parametrize("rows", ["feedback", "summary", "feedback summary", "feedback attachment summary"])
def test_a_blocked_stop_is_one_span_from_any_of_its_rows(session, rows):
    answer(session, 2)
    message = "[./check.sh]: Run the tests."
    if "feedback" in rows:
        session.at(12).say(f"Stop hook feedback:\n{message}", isMeta=True)
    if "attachment" in rows:
        error = {"blockingError": message, "command": "./check.sh"}
        session.at(12).hook_ran("Stop", "stop", "hook_blocking_error", blockingError=error)
    if "summary" in rows:
        summary(session.at(12), "./check.sh", hookErrors=[message])
    answer(session, 15)
    spans = session.spans("--content", "summary")
    assert hooks(spans) == [("hook check.sh", 2, 12, "denied", "inferred")]
    assert one(spans, "hook check.sh")["otel_bridge.summary"] == "Run the tests."
    assert interval(named(spans, "chat claude-sonnet-4-5")[1]) == (12, 15)


def test_the_hooks_of_one_stop_run_side_by_side(session):
    answer(session, 2)
    session.at(3).hook_ran("Stop", "stop", "hook_non_blocking_error", command="./a.sh", durationMs=1000, exitCode=1)
    ours = our_hook(STATE, HOOK_STYLE)["command"]
    summary(session.at(10), ("./a.sh", 1000), ("./b.sh", 8000), "./background.sh", (ours, 30), hookErrors=[FAILURE])
    assert hooks(session.spans()) == [
        ("hook a.sh", 2, 3, "error", "measured"),
        ("hook b.sh", 2, 10, "ok", "measured"),
        ("hook background.sh", 2, 10, "ok", "unknown"),
    ]


def test_an_older_version_times_a_stop_hook_from_its_progress_row(session):
    answer(session, 2)
    session.at(3).progress("stop", "hook_progress", hookEvent="Stop", command="./a.sh")
    summary(session.at(7), "./a.sh", hookErrors=[FAILURE])
    assert hooks(session.spans()) == [("hook a.sh", 3, 7, "error", "inferred")]


def test_a_failure_that_names_none_of_several_hooks_is_a_guess(session):
    answer(session, 2)
    summary(session.at(7), "./a.sh", "./b.sh", hookErrors=[FAILURE])
    (failed,) = [span for span in session.spans() if span.failed]
    assert (failed["otel_bridge.match"], failed["otel_bridge.timing"]) == ("guess", "unknown")


@pytest.mark.parametrize(
    ("kind", "fields", "outcome", "verdict"),
    [
        ("hook_success", {"stdout": '{"continue": false}'}, "denied", "stop"),
        ("hook_success", {"stdout": '{"hookSpecificOutput": {"permissionDecision": "ask"}}'}, "ok", "ask"),
        ("hook_cancelled", {}, "interrupted", "none"),
        ("hook_cancelled", {"timedOut": True}, "error", "error"),
        ("hook_error_during_execution", {"command": 7, "durationMs": -1, "exitCode": "x"}, "error", "error"),
    ],
)
def test_each_kind_of_attachment_gives_its_verdict(session, kind, fields, outcome, verdict):
    call = session.at(1).ask("Bash")
    session.at(2).hook_ran("PreToolUse", call, kind, **fields)
    hook = one(session.spans(), "hook unnamed")
    assert (hook.outcome, hook["otel_bridge.hook.verdict"], interval(hook)) == (outcome, verdict, (1, 2))


@pytest.mark.parametrize("has_attachment", [False, True])
def test_a_hook_that_blocked_a_call_is_one_span(session, has_attachment):
    call = session.at(1).ask("Edit")
    if has_attachment:
        error = {"blockingError": "[./guard.sh]: No.", "command": "./guard.sh"}
        session.at(30).hook_ran("PreToolUse", call, "hook_blocking_error", blockingError=error)
    session.at(30).result(call, "PreToolUse:Edit hook error: [./guard.sh]: No.", failed=True)
    spans = session.spans()
    assert hooks(spans) == [("hook guard.sh", 1, 30, "denied", "inferred")]
    assert "wait" not in tree(spans)


def test_slow_hooks_around_an_edit_are_no_wait_for_a_person(session):
    for start, waited in ((0, 0), (1000, 100)):
        call = session.at(start + 1).ask("Edit")
        session.at(start + 31).hook_ran("PreToolUse", call, command="./guard.sh", durationMs=30_000)
        # Claude Code stamps the result after the hooks that follow the tool, and writes it before them.
        session.at(start + waited + 72).result(call)
        session.at(start + waited + 72).hook_ran("PostToolUse", call, command="./lint.sh", durationMs=40_000)
    assert interval(one(session.spans(), "wait permission")) == (1031, 1132)


def test_hooks_at_the_start_of_a_session_are_in_the_warmup_and_a_fork_repeats_none(session):
    session.path.unlink()
    session.at(2).hook_ran("SessionStart", "start", command="./setup.sh", durationMs=2000)
    session.at(5).prompt()
    session.hook_ran("UserPromptSubmit", "prompt", command="./context.sh", durationMs=500)
    answer(session, 8)
    summary(session, ("./notes.sh", 500))
    shutil.copy(session.path, session.path.with_stem("00000000-0000-4000-8000-000000000000"))
    assert tree(session.spans()).split("\n") == [
        "warmup",
        "  hook setup.sh",
        "invoke_agent claude-code",
        "  hook context.sh",
        "  chat claude-sonnet-4-5",
        "  hook notes.sh",
        "",
    ]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("TOKEN=hunter2 ./lint.sh hunter2", "lint.sh"),
        ('"${CLAUDE_PLUGIN_ROOT}/hooks/notify" hunter2', "notify"),
        ('uv run "$CLAUDE_PROJECT_DIR"/guard.py --key hunter2', "guard.py"),
        ("npx prettier --write hunter2.ts", "npx"),
        ("notifier -m hunter2", "notifier"),
        ("otel-bridge wrap --name guard -- sh a.sh hunter2", "guard"),
        (f"{SAFE_PREFIX} sh a.sh hunter2", "a.sh"),
        ("Hunter2 is being checked", "unnamed"),
        ("hunter2 must not be in the diff", "unnamed"),
        ("hunter2/billing is frozen", "unnamed"),
        ("hunter2", "unnamed"),
        ("https://hooks.example.com/T01/hunter2", "unnamed"),
        ("KEY='a b/hunter2' ./x.sh", "x.sh"),
        ("KEY=$(cat hunter2 x) ./x.sh", "x.sh"),
        ("'hunter2", "unnamed"),
    ],
)
def test_only_the_certain_name_of_a_program_leaves_at_the_level_none(session, command, name):
    answer(session, 2)
    summary(session, (command, 500), hookErrors=[f"[{command}]: hunter2"])
    assert [hook[0] for hook in hooks(session.spans())] == [f"hook {name}"]
    assert "hunter2" not in cli("import", session.path, "--output", "-").out.lower()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (wrapped({"type": "command", "command": "./guard.sh -v"}, STATE, HOOK_STYLE)["command"], "guard.sh"),
        ("otel-bridge wrap --name gate -- ./guard.sh", "gate"),
        ("python3 guard.py", "guard.py"),
        ("python3 guard.py", "chosen by the decorator"),
        ("Checking the tests", "guard.sh"),
    ],
)
def test_a_hook_that_is_recorded_and_timed_is_one_span(session, command, name):
    answer(session, 2)
    session.log(2.1, "Stop", {"name": name, "end_ns": nanoseconds(4.95)})
    summary(session.at(5), ("./other.sh", 2950), (command, 3000))
    assert hooks(session.spans()) == sorted(
        [(f"hook {name}", 2.1, 4.95, "ok", "measured"), ("hook other.sh", 2, 4.95, "ok", "measured")]
    )


def test_a_later_import_does_not_add_a_hook_that_was_traced_live(worker, sink):
    session = worker.session()
    session.prompt()
    session.respond({"type": "text", "text": "Done."})
    worker.hook(session.payload("Stop"), span_id="1" * 16, end_ns=time.time_ns(), status=0, command="./guard.sh")
    summary(session, ("otel-bridge wrap -- ./guard.sh", 5), ("./other.sh", 5))
    worker.deliver()
    worker.stop()
    assert len(hooks(convert(session.path))) == 2
    assert cli("import", session.path).status == 0
    assert [hook[0] for hook in hooks(sink.spans)] == ["hook guard.sh", "hook other.sh"]
    assert one(sink.spans, "hook guard.sh").id == "1" * 16
