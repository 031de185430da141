"""After an upgrade in place from the first release, with no new `install`, everything arrives once."""

import json
import subprocess
from collections import Counter

import pytest

from otel_bridge.hook import spool
from otel_bridge.hook.launcher.spooling import try_lock
from otel_bridge.hook.launcher_files import write_launcher
from otel_bridge.worker.status import WorkerStatus
from tests.stored.format_1 import DELIVERED, OLD_PORT, UNDER_WAY, stored_lines, unpack_format_1
from tests.support.live import hook_environment
from tests.support.places import ROOT
from tests.support.running import cli, convert, wait_for
from tests.support.sink import Sink
from tests.support.spans import assert_sound, named, one
from tests.support.transcripts import Writer


@pytest.fixture
def old_backend():
    """Listen on the stored endpoint's own port, since the outbox knows what it has sent by the endpoint's name."""
    sink = Sink()
    sink.port = OLD_PORT

    def listen():
        try:
            return sink.start()
        except OSError:
            return None  # another test's connection has the port for a moment

    wait_for(listen, what=f"a free port {OLD_PORT}")
    yield sink
    sink.stop()


def run_stored_hooks(home, payload):
    """Run the released hook lines of the payload's event, and return what they printed."""
    printed = b""
    for line in stored_lines(home, payload["hook_event_name"]):
        shell = ["/bin/sh", "-c", line]
        data = json.dumps(payload).encode()
        printed += subprocess.run(shell, input=data, env=hook_environment(), capture_output=True, check=True).stdout
    return printed


def test_waiting_spans_open_work_and_new_rounds_arrive_once(home, old_backend):
    unpack_format_1(home, old_backend.url)
    state = home / "bridge" / "state"
    settings = (home / ".claude" / "settings.json").read_bytes()
    projects = home / ".claude" / "projects" / "shop"
    printed = []
    session = Writer(projects, start=None, fire=lambda payload: printed.append(run_stored_hooks(home, payload)))

    # The released launcher starts the new worker, which replaces that launcher while the hooks go on.
    session.round()
    current = (ROOT / "otel_bridge" / "hook" / "launcher" / "spooling.py").read_bytes()
    wait_for(lambda: (state / "launcher" / "spooling.py").read_bytes() == current)
    session.round()

    expected = convert(projects / f"{UNDER_WAY}.jsonl", session.path)
    wait_for(lambda: len(old_backend.spans) >= len(expected) + 2)
    assert cli("flush").status == 0
    assert cli("import").status == 0
    hooks = named(old_backend.spans, "hook echo")
    assert len(expected) == 16
    assert len(hooks) == 2
    assert Counter(span.id for span in old_backend.spans) == Counter(span.id for span in expected + hooks)
    assert_sound(old_backend.spans)

    assert b"".join(printed) == b"mine\n" * 2
    assert (home / ".claude" / "settings.json").read_bytes() == settings
    assert WorkerStatus.read(state).ignored_events == {}
    status = cli("status")
    assert status.status == 0
    assert "(14 of ours, 1 wrapped)" in status.out


def test_delivered_session_goes_on_from_its_released_checkpoint(home, sink):
    unpack_format_1(home, sink.url)
    projects = home / ".claude" / "projects" / "shop"
    session = Writer(projects, DELIVERED, start=None, fire=lambda payload: run_stored_hooks(home, payload))
    first_round = one(convert(session.path), "invoke_agent claude-code")
    # Only the checkpoint is to know of that round. Without its last newline, this would count as another file.
    session.path.write_bytes(b"x" * (session.path.stat().st_size - 1) + b"\n")
    session._count = 100  # for ids that the stored round does not have
    session.round(calls=0)

    def rounds():
        return [span for span in named(sink.spans, "invoke_agent claude-code") if span["session.id"] == DELIVERED]

    (second_round,) = wait_for(rounds)
    assert [target for _, target, _ in second_round.links] == [first_round.id]
    assert WorkerStatus.read(home / "bridge" / "state").damaged_rows == 0


def test_hooks_work_between_any_two_files_of_the_launchers_upgrade(home, sink, tmp_path):
    unpack_format_1(home, sink.url)
    state = home / "bridge" / "state"
    write_launcher(tmp_path, home / "bridge" / "config.toml")
    with open(try_lock(str(state))):  # so that no worker takes the events away
        for name in ("spooling.py", "child.py", "wrapping.py", "hook.py", "wrap.py"):
            (state / "launcher" / name).write_bytes((tmp_path / "launcher" / name).read_bytes())
            payload = {"session_id": name, "hook_event_name": "PreToolUse"}
            assert run_stored_hooks(home, payload) == b"mine\n"
            events = [spool.read_spooled(path.read_bytes()) for path in spool.waiting(state)]
            assert [event["agent"] for event in events if event["payload"] == payload] == ["claude-code"] * 2
