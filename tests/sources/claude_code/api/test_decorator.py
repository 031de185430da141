"""`traced_hook` is tested in scripts of their own, which run as Claude Code would run them."""

import json
import shlex
import subprocess
import sys
import textwrap

import pytest
from inline_snapshot import snapshot

from otel_bridge.hook.redaction import redact_run
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.api import inner_spans
from tests.support.application import Application
from tests.support.live import without_privileges
from tests.support.places import ROOT
from tests.support.running import COMMAND, convert
from tests.support.spans import assert_sound, named, one, tree
from tests.support.transcripts import Writer

PAYLOAD = json.dumps({"session_id": "s1", "hook_event_name": "Stop", "text": "é" * 50_000}).encode()
# Each case is the body of a hook, and the verdict that its span must get.
BODIES = {
    "echo": ("sys.stdout.buffer.write(sys.stdin.buffer.read())", "none"),
    "stdin bound at import": ("print(len(json.load(EARLY_STDIN)), file=EARLY_STDOUT)", "none"),
    "select first": ("print(bool(select.select([0], [], [], 5)[0]), os.read(0, 9))", "none"),
    "stdin unread": ("pass", "none"),
    "exit 2": ("print('no', file=sys.stderr); sys.exit(2)", "block"),
    "returns 2": ("return 2", "block"),
    "exit with a message": ("sys.exit('broken')", "error"),
    "json, then exit": ("json.dump({'decision': 'block'}, EARLY_STDOUT); sys.exit(0)", "block"),
    "json from a child": ("os.system('echo \\'{\"decision\": \"block\"}\\'')", "none"),
}


def script(project, body, decorator="@traced_hook", start="sys.exit(main())", kind="def"):
    """Write a hook whose `main` has this body, and return the command that runs it."""
    (project / "guard.py").write_text(
        "import asyncio, json, os, select, sys\n"
        "from otel_bridge.claude_code import traced_hook\n"
        "EARLY_STDIN, EARLY_STDOUT = sys.stdin, sys.stdout\n"
        f"{decorator}\n{kind} main():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n{start}\n"
    )
    return [sys.executable, "guard.py"]


def run(command, payload=PAYLOAD, **options):
    """Run a hook, and return its exit status, its stdout and its stderr."""
    data = json.dumps(payload).encode() if isinstance(payload, dict) else payload
    done = subprocess.run(command, input=data, capture_output=True, timeout=60, **options)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("case", BODIES)
def test_reads_prints_and_exits_as_before(installed, project, case):
    body, verdict = BODIES[case]
    with installed.no_worker():
        assert run(script(project, body)) == run(script(project, body, decorator=""))
    (record,) = installed.spooled()
    assert (record["hook"]["name"], record["hook"]["verdict"]) == ("guard.py", verdict)
    assert record["payload"] == json.loads(PAYLOAD)


def test_exception_passes_through(installed, project):
    with installed.no_worker():
        status, _, errors = run(script(project, "raise KeyError('mine')"))
    assert (status, errors.splitlines()[-1]) == (1, b"KeyError: 'mine'")
    assert installed.spooled()[0]["hook"]["verdict"] == "error"


def test_async_main_with_a_name_and_a_file_as_input(installed, project):
    (project / "input").write_bytes(PAYLOAD)
    body = "await asyncio.sleep(0.1); print(len(sys.stdin.buffer.read()))"
    command = script(project, body, "@traced_hook(name='mine')", "asyncio.run(main())", "async def")
    with installed.no_worker(), (project / "input").open() as file:
        assert run(command, None, stdin=file) == (0, b"%d\n" % len(PAYLOAD), b"")
        assert run(command, None, stdin=subprocess.DEVNULL) == (0, b"0\n", b"")
    (record,) = installed.spooled()
    assert record["hook"]["name"] == "mine"
    assert record["hook"]["end_ns"] - record["received_ns"] > 100_000_000


def test_a_hook_that_is_decorated_twice_prints_once(installed, project):
    with installed.no_worker():
        done = run(script(project, 'print(\'{"decision": "block"}\')', "@traced_hook\n@traced_hook"))
    assert done == (0, b'{"decision": "block"}\n', b"")
    assert [record["hook"]["verdict"] for record in installed.spooled()] == ["block", "block"]


@pytest.mark.parametrize("trouble", ["full disk", "read-only home"])
def test_a_failing_disk_adds_nothing_to_what_the_model_is_told(installed, project, home, trouble):
    line = shlex.join(script(project, "print(len(sys.stdin.buffer.read()), file=sys.stderr); sys.exit(2)"))
    if trouble == "full disk":
        line = f"ulimit -f 1; PYTHONDONTWRITEBYTECODE=1 {line}"
        permissions = "u+w"
    else:
        line = without_privileges(line)
        permissions = "a-w"

    with installed.no_worker():
        subprocess.run(["chmod", "-R", permissions, home / "bridge"], check=True)
        done = run(line, shell=True)
        subprocess.run(["chmod", "-R", "u+w", home / "bridge"], check=True)
    assert done == (2, b"", b"%d\n" % len(PAYLOAD))
    assert installed.spooled() == []


@pytest.mark.parametrize("worker_knows_the_trace", [False, True])
def test_spans_made_inside_nest_under_the_hook(worker, sink, project, worker_knows_the_trace):
    body = """
        import otel_bridge
        from opentelemetry import trace

        @otel_bridge.step
        def scan():
            raise ValueError("private words")

        with trace.get_tracer("theirs").start_as_current_span("check", attributes={"rules": 3, "api_key": "hunter2"}):
            try:
                scan()
            except ValueError:
                pass
    """
    session = worker.session()
    session.prompt()
    call = session.start_call()
    if worker_knows_the_trace:
        worker.step()
    assert run(script(project, body), session.payload("PreToolUse", **call)) == (0, b"", b"")
    session.end_call(call)
    session.stop()
    worker.deliver()
    assert_sound(sink.spans)
    assert tree(sink.spans) == snapshot("""\
invoke_agent claude-code
  chat claude-sonnet-4-5
  execute_tool Bash
    hook guard.py
      check
        step scan [error: ValueError]
  chat claude-sonnet-4-5
""")
    assert (one(sink.spans, "check")["rules"], one(sink.spans, "check")["api_key"]) == (3, "[masked]")
    assert "private words" not in repr(sink.spans)


def test_decorated_and_wrapped_gives_two_spans(worker, sink, project):
    session = worker.session().round()
    run([*COMMAND, "wrap", "--", *script(project, "pass")], session.payload("Stop"))
    worker.deliver()
    assert len(named(sink.spans, "hook guard.py")) == 2


def test_example_sends_the_agent_back_until_it_has_tested(worker, sink):
    example = [sys.executable, ROOT / "examples" / "require_tests.py"]
    session = worker.session()
    session.prompt()
    session.call("Edit", file_path="a.py")
    assert json.loads(run(example, session.payload("Stop"))[1])["decision"] == "block"
    session.call(command="pytest -q")
    assert run(example, session.payload("Stop")) == (0, b"", b"")
    session.stop()
    worker.deliver()
    hooks = named(sink.spans, "hook require_tests.py")
    assert [span["otel_bridge.hook.verdict"] for span in hooks] == ["block", "none"]
    assert [span.parent for span in named(sink.spans, "step needs_tests")] == [span.id for span in hooks]


def test_inner_spans_past_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(inner_spans, "_MAX_INNER_SPANS", 2)
    tracer = Application(monkeypatch).tracer
    with inner_spans.collect_inner_spans("ab" * 8, "") as inner:
        for _ in range(5):
            tracer.start_span("work").end()
    assert [span["attributes"] for span in json.loads(inner.as_json())] == [{}, {"otel_bridge.spans_left_out": 3}]


@pytest.mark.parametrize(("level", "places"), [(Level.NONE, 0), (Level.SUMMARY, 1), (Level.FULL, 3)])
def test_the_content_level_applies_to_inner_spans(monkeypatch, level, places):
    tracer = Application(monkeypatch).tracer
    said = {"gen_ai.input.messages": "Porto"}
    with inner_spans.collect_inner_spans("ab" * 8, "") as inner:
        span = tracer.start_span("chat", attributes=said | {"otel_bridge.summary": "Porto", "mine": "kept"})
        span.add_event("details", said)
        span.end()
    run = {"name": "guard.py", "reason": "", "spans": json.loads(inner.as_json())}
    kept = json.dumps(redact_run(run, ContentPolicy(level)))
    assert (kept.count("Porto"), kept.count('"mine": "kept"')) == (places, 1)


def test_long_content_of_an_inner_span_stays_whole(tmp_path):
    session = Writer(tmp_path).round()
    arguments = json.dumps({"text": "word " * 1000})
    inner = {
        "span_id": "cd" * 8,
        "parent_id": "",
        "name": "scan",
        "start_ns": 1,
        "end_ns": 2,
        "attributes": {"gen_ai.tool.call.arguments": arguments},
    }
    run = {"name": "guard.py", "end_ns": int(session.now * 1e9), "spans": [inner]}
    event = {"received_ns": run["end_ns"], "payload": session.payload("Stop"), "hook": run}
    (tmp_path / "hooks.jsonl").write_text(json.dumps(event))
    assert one(convert(tmp_path, "--content", "full"), "scan")["gen_ai.tool.call.arguments"] == arguments
    assert "word" not in repr(convert(tmp_path))
