"""Which files and rounds are read does not depend on the names of folders, on size, or on a shared trace."""

import json
import shutil
import time

from benchmarks.history import make_history
from otel_bridge.reading import history
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.transcripts import Writer

DAY = 86_400
TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def test_a_folder_named_memory_is_skipped_only_in_a_claude_code_project(tmp_path):
    shutil.copytree(RECORDINGS / "ag-ui" / "pydantic-text", tmp_path / "recordings" / "memory")
    assert len({span.trace for span in convert(tmp_path / "recordings")}) == 1

    Writer(tmp_path / "shop").round()
    (tmp_path / "shop" / "memory").mkdir()
    (tmp_path / "shop" / "memory" / "MEMORY.md").write_text("The user likes tea.")
    assert cli("import", tmp_path / "shop", "--output", "-").err == "Wrote 4 spans in 1 trace to stdout.\n"


def test_a_hook_log_stays_with_its_transcript_in_a_large_history(tmp_path, monkeypatch):
    recording = RECORDINGS / "claude-code" / "sequential_tools"
    alone = cli("show", recording, "--session", "1ba7f8a4").out
    assert alone.count("round 1") == 1

    make_history(tmp_path, 1, 0.2)
    monkeypatch.setattr(history, "_SMALL", 1000)
    assert cli("show", recording, tmp_path, "--session", "1ba7f8a4").out == alone


def test_since_decides_for_each_round_that_shares_a_callers_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_INHERIT_TRACEPARENT", "true")
    hook_log = tmp_path / "hooks.jsonl"

    def log(payload):
        record = {"received_ns": int(session.now * 1e9), "payload": payload, "traceparent": TRACEPARENT}
        with hook_log.open("a") as file:
            print(json.dumps(record), file=file)

    session = Writer(tmp_path, start=time.time() - 3 * DAY, fire=log)
    session.round()
    session.now = time.time() - DAY
    session.round()

    assert len({span.trace for span in convert(tmp_path)}) == 1
    recent = convert(tmp_path, "--since", "2d")
    assert [span["otel_bridge.turn"] for span in recent if span.kind == "round"] == [2]
    assert len(recent) == 4
