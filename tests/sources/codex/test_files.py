"""Codex's files are found in their places, and read in each form in which Codex or a user leaves them."""

import os
import shutil

import pyzstd
from inline_snapshot import snapshot

from tests.sources.codex.editing import input_tokens, rollouts_of, served_tokens
from tests.sources.codex.samples import CODEX
from tests.support.running import cli, convert
from tests.support.spans import by_id, named, tree


def test_archived_and_compressed_rollouts_in_the_folder_of_the_variable(tmp_path, monkeypatch):
    parent, child = rollouts_of("subagent_followup")
    (tmp_path / "archived_sessions").mkdir()
    (tmp_path / "sessions").mkdir()
    shutil.copy(parent, tmp_path / "archived_sessions")
    (tmp_path / "sessions" / f"{child.name}.zst").write_bytes(pyzstd.compress(child.read_bytes()))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    assert by_id(convert("--agent", "codex")) == by_id(convert(parent.parent))


def test_views_read_the_default_history_and_import_asks_first(home):
    shutil.copytree(CODEX / "resume" / "sessions", home / ".codex" / "sessions")
    assert "Do the second part." in cli("show").out
    assert "add --agent codex" in cli("import", "--output", "-").err


def test_damaged_compressed_file_is_named(tmp_path):
    (rollout,) = rollouts_of("resume")
    packed = pyzstd.compress(rollout.read_bytes())
    for damaged in (packed[:-200], packed[:20] + bytes(200) + packed[220:]):
        (tmp_path / f"{rollout.name}.zst").write_bytes(damaged)
        assert ".zst: cannot be read to its end" in cli("import", tmp_path, "--output", "-").err


def test_named_rollout_brings_its_subagents_of_a_later_day_and_no_other_session(tmp_path):
    parent, child = rollouts_of("subagent_followup")
    days = [tmp_path / "2026" / "12" / day for day in ("25", "26")]
    for day, path in ((days[0], parent), (days[1], child), (days[1], *rollouts_of("resume"))):
        day.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, day)
    os.utime(days[0] / parent.name, (1_798_300_000, 1_798_300_000))
    assert input_tokens(convert(days[0] / parent.name)) == served_tokens("subagent_followup")


def test_rollouts_that_were_joined_into_one_file(tmp_path):
    paths = [path for case in ("legacy_fork", "revert", "v0.135.0_subagents_v1") for path in rollouts_of(case)]
    for order in (paths, paths[::-1]):
        (tmp_path / "all.jsonl").write_bytes(b"".join(path.read_bytes() for path in order))
        assert by_id(convert(tmp_path / "all.jsonl")) == by_id(convert(*paths))


def test_exec_output_has_calls_and_no_times():
    spans = convert(CODEX / "code_mode" / "exec.jsonl")
    assert tree(spans) == snapshot("""\
invoke_agent codex
  chat
  execute_tool exec_command
  execute_tool exec_command
  execute_tool apply_patch
  execute_tool mcp__demo__lookup
  execute_tool exec_command [error: tool_error]
""")
    assert {span["otel_bridge.timing"] for span in spans} == {"unknown"}
    assert tree(convert(CODEX / "sigkill_resume" / "exec.jsonl")) == snapshot("""\
invoke_agent codex [unfinished]
  execute_tool exec_command
  execute_tool exec_command [unfinished]
invoke_agent codex
  chat
""")


def test_exec_output_of_a_resumed_thread_counts_each_token_once(tmp_path):
    first, mark, second = (CODEX / "resume" / "exec.jsonl").read_text().rpartition('{"type":"thread.started"')
    (tmp_path / "1.jsonl").write_text(first)
    (tmp_path / "2.jsonl").write_text(mark + second)
    assert sum(input_tokens(convert(tmp_path))) == sum(served_tokens("resume"))
    assert by_id(convert(tmp_path / "1.jsonl")).keys().isdisjoint(by_id(convert(tmp_path / "2.jsonl")))


def test_exec_output_adds_nothing_to_its_rollout():
    recording = CODEX / "resume"
    assert by_id(convert(recording / "exec.jsonl", recording / "sessions")) == by_id(convert(recording / "sessions"))


def test_hook_log_measures_requests_and_is_never_taken_for_another_agents():
    recording = CODEX / "api_retry"
    for paths in ([recording / "hooks.jsonl"], [recording / "hooks.jsonl", recording / "sessions"]):
        spans = convert(*paths)
        assert {span.resource["service.name"] for span in spans} == {"codex"}
        calls = named(spans, "chat gpt-5.5")
        assert [(call["otel_bridge.timing"], call.get("otel_bridge.retries")) for call in calls] == [
            ("measured", 1),
            ("measured", None),
        ]
        assert by_id(spans).keys() == by_id(convert(recording / "sessions")).keys()
