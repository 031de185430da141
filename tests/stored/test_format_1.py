"""Each kind of file that the first release left in a home still opens."""

import json
import os
import subprocess
from collections import Counter
from contextlib import closing

import pytest
from inline_snapshot import snapshot

from otel_bridge.claude_code import current_round
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.delivery.protobuf import EncodedScope, EncodedSpan
from otel_bridge.hook import spool
from otel_bridge.hook.launcher.spooling import try_lock
from otel_bridge.settings.load import load_settings
from tests.sources.claude_mpm.serving import Serve
from tests.stored.format_1 import DELIVERED, OLD_ENDPOINT, UNDER_WAY, stored_lines, unpack_format_1
from tests.support.running import cli, convert, wait_for
from tests.support.spans import assert_sound, named, one, tree


@pytest.fixture(autouse=True)
def unpacked(home, sink, monkeypatch):
    unpack_format_1(home, sink.url)
    monkeypatch.chdir(home)


def test_the_configuration():
    settings = load_settings()
    assert (settings.content, settings.endpoint.headers) == ("summary", {"x-team": "shop"})


def test_the_outbox_the_journal_and_the_spool_give_the_rest_of_the_session(home, sink):
    assert cli("flush", "--from", OLD_ENDPOINT).status == 0
    wait_for(lambda: len(sink.spans) == 8)
    assert_sound(sink.spans)
    assert {span.id for span in sink.spans} == {
        span.id for span in convert(home / ".claude/projects/shop" / f"{UNDER_WAY}.jsonl")
    }
    assert {span["otel_bridge.timing"] for span in named(sink.spans, "execute_tool Bash")} == {"measured"}


def test_what_was_sent_is_still_known_by_the_same_ids(home):
    spans = convert(home / ".claude/projects/shop" / f"{DELIVERED}.jsonl")
    with closing(Outbox(home / "bridge" / "state", f"{OLD_ENDPOINT}/v1/traces")) as outbox:
        assert outbox.balance().delivered == len(spans) == 4
        assert outbox.add([EncodedSpan(bytes.fromhex(span.id), EncodedScope(b"", b""), b"") for span in spans]) == 0


def test_the_installed_lines_run_and_can_be_taken_out(home):
    state = home / "bridge" / "state"
    settings = home / ".claude" / "settings.json"
    lines = stored_lines(home, "PreToolUse")
    payload = json.dumps({"session_id": "c", "hook_event_name": "PreToolUse"}).encode()
    lock = try_lock(str(state))  # so that no worker takes the events away
    printed = [subprocess.run(["/bin/sh", "-c", line], input=payload, capture_output=True).stdout for line in lines]
    events = [spool.read_spooled(path.read_bytes()) for path in spool.waiting(state)]
    os.close(lock)
    assert printed == [b"mine\n", b""]
    assert Counter("hook" in event for event in events if event["payload"]["session_id"] == "c") == {True: 1, False: 1}
    assert cli("uninstall").status == 0
    assert json.loads(settings.read_text()) == {
        "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo mine"}]}]}
    }


def test_a_hook_is_not_told_again_what_it_has_seen(home):
    path = home / ".claude/projects/shop" / f"{DELIVERED}.jsonl"
    payload = {"session_id": DELIVERED, "transcript_path": str(path), "hook_event_name": "PreCompact"}
    assert [len(current_round(payload, new_only=True, reader=name).tool_calls) for name in ("mine", "new")] == [0, 1]


def test_serve_still_has_its_open_round(tmp_path, sink):
    with Serve(tmp_path, sink.url, "--close") as serve:
        serve.stop()
    assert one(sink.spans, "invoke_agent claude-mpm")["otel_bridge.summary"] == "Do it."


def test_the_recordings(home):
    spans = convert(home / "recordings")
    assert tree(spans) == snapshot("""\
execute_tool compare_weights
  function compare_weights
    step strategy_detection
    step state_transition
      step entity_registration
        step tree_building
    step state_transition
      step entity_registration
        step tree_building
    step state_transition
      step entity_registration
        step tree_building
invoke_agent ag-ui
  execute_tool fast_time
  execute_tool slow_weather
  message
""")
    assert {span.get("otel_bridge.function.input_pattern") for span in spans} >= {"fields_of_several"}
