"""The installed hook spools, starts a worker, says nothing and exits with 0, whatever happens."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from otel_bridge.hook import spool
from otel_bridge.hook.launcher import spooling
from otel_bridge.worker.status import WorkerStatus, is_running
from tests.support.live import Installed, hook_environment, separate_install, without_privileges
from tests.support.running import cli, wait_for

EVENT = {"session_id": "s1", "hook_event_name": "UserPromptSubmit", "prompt": "Grüße 🙂"}
SILENT = (0, b"", b"")
NO_OBJECTS = [b"\n", b"{", b"[1]", b"null", b'"text"', b"\xff\xfe\xfd", b"\0\0\0", b"[" * 100_000]
BAD_INPUT = [
    b"",
    *NO_OBJECTS,
    b"{}",
    b'{"session_id": 7, "hook_event_name": []}',
    b'{"session_id": "s", "hook_event_name": "Stop", "cursor_version": "2.1"}',
]


def ending(done):
    return done.returncode, done.stdout, done.stderr


def worker_process(state):
    return psutil.Process(wait_for(lambda: WorkerStatus.read(state).pid))


def test_spools_the_payload_for_its_user_alone(installed):
    before = time.time_ns()
    with installed.no_worker():
        assert ending(installed.fire(EVENT, CLAUDE_PID=str(os.getpid()))) == SILENT
    (record,) = installed.spooled()
    (path,) = spool.waiting(installed.state)
    assert b"\0agent=claude-code\0" in path.read_bytes()
    assert (record["payload"], record["pid"]) == (EVENT, os.getpid())
    assert before < record["received_ns"] < time.time_ns()
    assert [each.stat().st_mode & 0o777 for each in (path, path.parent, installed.state)] == [0o600, 0o700, 0o700]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_payload_in_any_encoding(installed, encoding):
    event = EVENT | {"prompt": "Grüße"}
    with installed.no_worker():
        installed.fire(json.dumps(event, ensure_ascii=False).encode(encoding), LC_ALL="C")
    assert installed.spooled()[0]["payload"] == event


def test_imports_nothing_but_a_few_built_in_modules(installed):
    def imported(arguments):
        done = installed.fire(EVENT, shlex.join([sys.executable, "-X", "importtime", "-I", "-S", *arguments]))
        return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}

    with installed.no_worker():
        added = imported([str(installed.state / "launcher" / "hook.py")]) - imported(["-c", "pass"])
    assert {"spooling"} <= added <= {"spooling", "select", "fcntl"}


def test_bad_input_is_counted_and_stops_nothing(installed, sink):
    assert {ending(installed.fire(data)) for data in BAD_INPUT} == {SILENT}
    installed.session().round()
    wait_for(lambda: len(sink.spans) == 4)
    assert WorkerStatus.read(installed.state).ignored_events == {
        "not a JSON object": len(NO_OBJECTS),
        "no session_id or no hook_event_name": 2,
        "from Cursor, through a hook that is meant for Claude Code": 1,
    }
    assert spool.waiting(installed.state) == []


def test_closed_stdin(installed):
    assert ending(installed.fire(b"", f"exec <&-; {installed.command()}")) == SILENT


def test_caller_that_never_closes_stdin(installed):
    with installed.no_worker(), subprocess.Popen(installed.command(), shell=True, stdin=subprocess.PIPE) as hook:
        hook.stdin.write(json.dumps(EVENT).encode())
        hook.stdin.flush()
        assert hook.wait(30) == 0
    assert installed.spooled()[0]["payload"] == EVENT


def test_full_disk(installed):
    with installed.no_worker():
        assert ending(installed.fire(EVENT | {"prompt": "x" * 9000}, f"ulimit -f 1; {installed.command()}")) == SILENT
        assert (os.listdir(installed.state / "spool"), spool.dropped_events(installed.state)[0]) == ([], 1)
        installed.fire(EVENT)
    assert len(installed.spooled()) == 1


def test_read_only_home(installed, home):
    subprocess.run(["chmod", "-R", "a-w", home], check=True)
    try:
        assert ending(installed.fire(EVENT, without_privileges(installed.command()))) == SILENT
        assert installed.spooled() == []
    finally:
        subprocess.run(["chmod", "-R", "u+w", home], check=True)


@pytest.mark.parametrize("cap", ["files", "bytes"])
def test_spool_cap(installed, cap):
    if cap == "bytes":  # a file's name has its size
        (installed.state / "spool" / f"1-0-{spooling.MAX_SPOOL_BYTES - 10}").touch()
    else:
        # A lower cap in the installed copy saves making 50,000 files.
        copy = installed.state / "launcher" / "spooling.py"
        copy.write_text(copy.read_text().replace(f"= {spooling.MAX_SPOOL_FILES:_}", "= 20"))
        for number in range(20):
            (installed.state / "spool" / f"{number}-0-0").touch()
    before = len(os.listdir(installed.state / "spool"))
    with installed.no_worker():
        assert {ending(installed.fire(EVENT)) for _ in range(2)} == {SILENT}
    assert len(os.listdir(installed.state / "spool")) == before
    assert "2 events dropped (over the spool's cap" in cli("status").out


def test_oversized_payload_is_read_to_its_end_and_counted(installed):
    with installed.no_worker(), subprocess.Popen(installed.command(), shell=True, stdin=subprocess.PIPE) as hook:
        hook.stdin.write(b"x" * (spooling.MAX_PAYLOAD_BYTES + 5_000_000))  # raises if the pipe breaks
    assert (hook.returncode, installed.spooled(), spool.dropped_events(installed.state)[0]) == (0, [], 1)


def test_after_the_package_and_then_all_else_is_removed(home, sink):
    python, package = separate_install(home / "my venv")
    installed = Installed(home, "--endpoint", sink.url, python=python)
    shutil.rmtree(package)
    (installed.state / "spool" / f"{time.time_ns() - 2 * 3600 * 10**9:020}-0-5").write_text("stale")
    assert ending(installed.fire(EVENT)) == SILENT
    assert [record["payload"] for record in installed.spooled()] == [EVENT]
    assert spool.dropped_events(installed.state)[0] == 1
    assert f"they need {package / '__init__.py'}, which is gone" in cli("status").out
    wait_for(lambda: not is_running(installed.state))
    shutil.rmtree(installed.state)
    assert ending(installed.fire(EVENT)) == SILENT
    shutil.rmtree(home / "my venv")
    assert ending(installed.fire(EVENT)) == SILENT


def test_hooks_at_once_start_one_detached_worker(installed):
    with ThreadPoolExecutor(8) as pool:  # `fire` returns only once nobody holds the hook's pipes
        assert set(map(ending, pool.map(installed.fire, [EVENT] * 8))) == {SILENT}
    worker = worker_process(installed.state)
    every = psutil.process_iter(["cmdline"])
    assert [each.pid for each in every if str(installed.state) in (each.info["cmdline"] or ())] == [worker.pid]
    assert (os.getsid(worker.pid), worker.cwd()) == (worker.pid, "/")


def test_worker_is_detached_by_a_python_that_cannot_spawn_a_session(installed, monkeypatch):
    spawn = os.posix_spawn

    def old_spawn(*arguments, setsid=False, **options):
        if setsid:
            raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
        return spawn(*arguments, **options)

    monkeypatch.setattr(spooling.os, "posix_spawn", old_spawn)
    os.waitpid(spooling.start_worker(str(installed.state)), 0)
    worker = worker_process(installed.state)
    assert os.getsid(worker.pid) == worker.pid
    assert is_running(installed.state)


def test_worker_gets_what_delivery_needs_and_no_agents_key_or_code(installed, sink, project):
    (project / "msgspec.py").write_text("raise SystemExit")
    keys = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_SESSION_TOKEN")
    withheld = dict.fromkeys(keys, "dummy") | {"PYTHONPATH": str(project), "A_FUTURE_AGENTS_KEY": "dummy"}
    needed = {
        "https_proxy": sink.url,
        "NO_PROXY": "127.0.0.1",
        "SSL_CERT_DIR": str(project),
        "TZ": "Europe/Oslo",
    }
    withheld["OTELBRIDGE_SERVICE_NAME"] = "its-own"  # which comes through the spool, for this session alone
    installed.session(**withheld, **needed).round()
    wait_for(lambda: len(sink.spans) == 4)
    environment = worker_process(installed.state).environ()
    assert environment.keys() & withheld.keys() == set()
    assert environment.items() >= needed.items()
    assert sink.spans[0].resource["service.name"] == "its-own"


def test_look_at_the_lock_is_not_taken_for_a_worker(installed):
    look = spooling.try_lock(str(installed.state), only_to_look=True)
    assert not is_running(installed.state)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spooling.time, "sleep", lambda _: os.close(look))
        lock = spooling.try_lock(str(installed.state))
    assert is_running(installed.state)
    os.close(lock)


def test_paths_with_spaces_quotes_and_accents(home, sink, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_HOME", str(home / "Zoë's $files"))
    command = Installed(home, "--endpoint", sink.url).command()
    state = home / "Zoë's $files" / "state"
    lock = spooling.try_lock(str(state))
    subprocess.run(command, shell=True, input=json.dumps(EVENT).encode(), env=hook_environment(LC_ALL="C"))
    os.close(lock)
    assert len(spool.waiting(state)) == 1
