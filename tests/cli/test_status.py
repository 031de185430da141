"""`status` names the cause, and the next step."""

import json
import re
import shutil

from inline_snapshot import snapshot

from otel_bridge.worker.status import WorkerStatus
from tests.support.running import cli, wait_for
from tests.support.sink import Reply, Sink


def next_step(*flags):
    result = cli("status", *flags)
    return result.status, result.out.rpartition("Next step")[2].strip()


def test_before_install_it_writes_nothing(home, sink):
    assert next_step("--endpoint", sink.url) == (0, "Run `otel-bridge install` to trace Claude Code as it runs.")
    assert not (home / "bridge").exists()


def test_all_is_well(home, installed, sink):
    assert next_step() == (0, "Start a new Claude Code session, and send a prompt.")
    installed.session().round()
    wait_for(lambda: "4 delivered" in cli("status").out and not WorkerStatus.read(installed.state).open_sessions)
    result = cli("status")
    text = result.out.replace(str(home), "~").replace(sink.url, "URL")
    text = re.sub(r" +.*: not installed\n", "", text)  # Each other agent has such a line.
    text = re.sub(r"since [-\d]+", "since DAY", text)
    text = re.sub(r"at .* ago", "at TIME", text)
    text = text.replace(f"process {WorkerStatus.read(installed.state).pid}", "process N")
    assert (result.status, text) == snapshot(
        (
            0,
            """\
Hooks       Claude Code: installed in ~/.claude/settings.json (16 of ours, 0 wrapped)
Last event  Stop from claude-code at TIME
Worker      running as process N, with 0 open sessions
Endpoint    URL/v1/traces is reachable
Spans       URL/v1/traces: 4 delivered, 0 waiting, 0 refused or dropped
Archive     1 trace of 1 session since DAY, 0.1 of 1,024 MB, kept for 365 days
Settings    ~/bridge/config.toml; content level none
State       ~/bridge/state
Next step   Look for the service claude-code in your backend.
""",
        )
    )


def test_backend_down(worker, sink):
    sink.stop()
    worker.session().round()
    worker.step()
    wait_for(lambda: "the last attempt failed" in cli("status").out)
    assert "0 delivered, 4 waiting" in cli("status").out
    assert next_step() == snapshot(
        (1, "Start the backend (`docker compose up -d`), or name another with `otel-bridge install --endpoint URL`.")
    )


def test_refused_spans(worker, sink):
    sink.answer = lambda request: Reply(400, b"too old") if request.spans else None
    worker.session().round()
    worker.deliver()
    assert re.search(r"4 spans refused and set aside \(.*400", cli("status").out)
    assert next_step() == (1, "Fix the cause, then run `otel-bridge flush --retry-refused`.")


def test_dropped_spans(worker, sink):
    worker.installed.configure("max_disk_mb = 0.0001")
    sink.stop()
    for _ in range(2):
        worker.session().round()
        worker.step()
    assert "4 spans dropped (the outbox is at its cap" in cli("status").out


def test_events_that_no_worker_reads(installed):
    with installed.no_worker():
        installed.session().prompt()
    assert "1 event not read yet" in cli("status").out
    assert next_step() == (1, "Run `otel-bridge flush`.")


def test_launcher_is_gone(installed):
    shutil.rmtree(installed.state / "launcher")
    assert next_step() == (1, f"Run `otel-bridge install --settings {installed.settings}`.")
    cli("install")
    assert next_step()[0] == 0


def test_hooks_use_another_state_folder(home, installed, sink, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_HOME", str(home / "other"))
    status, step = next_step("--endpoint", sink.url)
    assert (status, step.startswith("Set OTELBRIDGE_HOME as it was")) == (1, True)


def test_variable_names_another_endpoint_than_the_hooks_use(installed, sink, monkeypatch):
    with Sink() as other:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
        assert f"but hooks send to {sink.url}" in cli("status").out


def test_settings_that_keep_hooks_from_running(installed):
    values = json.loads(installed.settings.read_text())
    installed.settings.write_text(json.dumps(values | {"disableAllHooks": True}))
    assert next_step() == (1, f"disableAllHooks is set in {installed.settings}, so no hook runs.")
    installed.settings.write_text("{,}")
    assert next_step() == (1, f"Fix {installed.settings}; Claude Code cannot use it as it is.")


def test_hand_edited_line_damaged_report_and_hostile_text(installed):
    installed.settings.write_text(installed.settings.read_text().replace(" -I -S ", " ' ", 1))
    for text in ("[", '{"version": 1, "pid": "x", "last_event_ns": 1, "last_event": "\\u001b[2J"}'):
        (installed.state / "worker.json").write_text(text)
        result = cli("status")
        assert (result.status, "\x1b" in result.out) == (0, False)
