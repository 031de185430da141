"""The commands find Gemini CLI's history, and read nothing else that lies in it."""

import gzip
import json
import shutil
from hashlib import sha256

import pytest

from tests.sources.gemini_cli.making import prompt, response, write
from tests.sources.gemini_cli.samples import CASES
from tests.support.running import cli, convert
from tests.support.spans import by_id, one
from tests.support.transcripts import Writer

ROUND = "invoke_agent gemini-cli"


def copy_history(case, folder):
    return shutil.copytree(CASES / case / "history", folder / ".gemini")


def test_the_views_find_the_history_and_pass_over_its_other_files(home):
    project = copy_history("permission_prompt", home) / "tmp" / "project"
    (project / "checkpoint-mine.json").write_text('[{"role": "user", "parts": []}]')
    (project.parent / "bin").mkdir()
    (project.parent / "bin" / "rg").write_bytes(b"\x7fELF\0")
    shown = cli("show", "--last", "2")
    assert "Make folders." in shown.out
    assert shown.err == ""
    assert "No findings in 2 traces" in cli("check", "--agent", "gemini-cli").err


def test_the_history_moves_with_its_variable(tmp_path, monkeypatch):
    copy_history("subagent", tmp_path)
    assert "there is no Gemini CLI history" in cli("show", "--agent", "gemini-cli").err
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    assert "Delegate the job." in cli("show", "--agent", "gemini-cli").out


def test_report_compares_it_with_another_agent(home):
    copy_history("failing_command", home)
    Writer(home / ".claude" / "projects" / "shop").round()
    tables = json.loads(cli("report", "--by", "agent", "--json").out)
    assert [(row["agent"], row["rounds"], row["tool_calls"]) for row in tables["totals"]] == [
        ("claude-code", 1, 1),
        ("gemini-cli", 1, 4),
    ]
    assert [row["tool_success_rate"] for row in tables["comparison"]] == [1, 0]


@pytest.mark.parametrize("lines_lost", [0, 1])
def test_a_subagent_is_read_alike_in_the_history_and_in_a_copy_of_it(tmp_path, lines_lost):
    history = copy_history("subagent", tmp_path)
    (subagent,) = history.glob("tmp/*/chats/*/*.jsonl")
    subagent.write_bytes(b"".join(subagent.read_bytes().splitlines(keepends=True)[lines_lost:]))
    spans = convert(history / "tmp")
    assert sum(span["otel_bridge.kind"] == "agent" for span in spans) == 1
    assert by_id(spans) == by_id(convert(shutil.copytree(history / "tmp", tmp_path / "copy")))


def test_a_named_session_is_read_with_its_subagents():
    (session,) = (CASES / "subagent").rglob("session-*")
    assert by_id(convert(session)) == by_id(convert(CASES / "subagent" / "history"))


@pytest.mark.parametrize("case", ["failing_command", "v0.35.0_without_call_ids"])
@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        gzip.compress,
    ],
)
def test_a_file_that_was_renamed_and_saved_in_another_form(tmp_path, case, save):
    (session,) = (CASES / case).rglob("session-*")
    (tmp_path / "saved.txt").write_bytes(save(session.read_bytes()))

    def facts(spans):
        return {span.id: (span.name, span.start, span.end, span.outcome, span["session.id"]) for span in spans}

    assert facts(convert(tmp_path / "saved.txt")) == facts(convert(session))


def test_a_document_with_sorted_keys_is_the_same_session(tmp_path):
    (session,) = (CASES / "v0.35.0_without_call_ids").rglob("session-*")
    (tmp_path / "sorted.json").write_text(json.dumps(json.loads(session.read_text()), sort_keys=True))
    assert by_id(convert(tmp_path)).keys() == by_id(convert(session)).keys()


def test_an_old_project_is_found_by_the_hash_of_its_path(tmp_path):
    write(tmp_path, [prompt(0), response(1)], projectHash=sha256(b"/home/dev/bakery").hexdigest())
    assert one(convert(tmp_path), ROUND).get("otel_bridge.project") is None
    (tmp_path / "projects.json").write_text(json.dumps({"projects": {"/home/dev/shop": "a", "/home/dev/bakery": "b"}}))
    assert one(convert(tmp_path), ROUND)["otel_bridge.project"] == "bakery"


def test_another_agents_files_in_a_folder_called_chats_are_not_taken_for_geminis(tmp_path):
    Writer(tmp_path / "chats" / "shop").round()
    assert {span.resource["service.name"] for span in convert(tmp_path)} == {"claude-code"}
    qwen = write(tmp_path / ".qwen", [prompt(0), response(1) | {"type": "qwen"}], name="session-1.json")
    assert "is in no format that otel-bridge reads" in cli("show", qwen).err
