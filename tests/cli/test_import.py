"""`import`: what is sent, what is held back, and what the user is told."""

import os
import pty
import shutil
import subprocess
import time

import pytest

from benchmarks.history import make_history
from tests.support.places import RECORDINGS, ROOT
from tests.support.running import COMMAND, cli, cli_process, convert
from tests.support.spans import assert_sound, by_id, named
from tests.support.transcripts import Writer

SUBAGENT = RECORDINGS / "claude-code" / "subagent" / "projects"


@pytest.fixture
def send(sink):
    def run(*arguments):
        result = cli("import", *arguments, "--endpoint", sink.url)
        assert result.status == 0, result.err
        return result.err

    return run


def test_without_a_path_it_reads_the_history_and_says_how_to_find_it(home, sink, send):
    Writer(home / ".claude" / "projects" / "shop").round()
    said = send()
    assert len(sink.spans) == 4
    assert "search the service claude-code" in said
    assert "from 2025-06-15" in said
    assert "Set the search's time range" in said


def test_it_names_one_time_for_traces_within_one_minute_and_two_for_others(send):
    assert "The traces date from 2026-12-25 08:30.\n" in send(ROOT / "examples" / "recording", "--zone", "UTC")
    log = RECORDINGS / "round-log" / "misaligned.jsonl"
    assert "The traces date from 2025-11-21 11:37 to 2025-11-21 11:39.\n" in send(log, "--zone", "UTC")


def test_without_a_history_it_says_where_it_looked(home, sink):
    result = cli("import", "--endpoint", sink.url)
    assert result.status == 1
    assert f"no Claude Code history in {home / '.claude' / 'projects'}" in result.err


def test_the_backend_gets_what_the_file_gets(sink, send):
    send(SUBAGENT, "--close", "--content", "full")
    assert by_id(sink.spans) == by_id(convert(SUBAGENT, "--content", "full"))


def test_a_second_import_sends_only_what_is_new_and_again_sends_all(tmp_path, sink, send):
    session = Writer(tmp_path).round()
    send(tmp_path)
    assert "Nothing is new" in send(tmp_path)
    session.round()
    assert "4 of them had been imported before" in send(tmp_path)
    assert_sound(sink.spans)
    assert len(sink.spans) == 8
    send(tmp_path, "--again")
    assert sink.spans[8:] == sink.spans[:8]


def test_another_destination_gets_everything(tmp_path, sink, send):
    Writer(tmp_path).round()
    send(tmp_path)
    assert cli("import", tmp_path, "--endpoint", f"{sink.url}/other").status == 0
    assert len(sink.spans) == 8


def test_a_running_round_is_held_back_and_named_until_close(tmp_path, sink, send):
    session = Writer(tmp_path, start=time.time() - 60).round()
    session.prompt()
    session.start_call()
    assert f"round 2 of session {session.session}" in send(tmp_path)
    assert len(named(sink.spans, "invoke_agent claude-code")) == 1
    send(tmp_path, "--close")
    assert_sound(sink.spans)
    assert named(sink.spans, "invoke_agent claude-code")[1].outcome == "unfinished"


@pytest.mark.parametrize(("hours", "in_a_call", "held"), [(0.9, 0, 1), (1.1, 0, 0), (23, 1, 1), (25, 1, 0)])
def test_a_round_without_an_end_marker_closes_after_a_silence(tmp_path, send, hours, in_a_call, held):
    session = Writer(tmp_path, start=time.time() - hours * 3600)
    session.prompt()
    session.start_call() if in_a_call else session.respond({"type": "text", "text": "Done."})
    assert ("Held back" in send(tmp_path)) == held


def test_since_keeps_whole_rounds_and_a_later_import_brings_the_rest(tmp_path, sink, send):
    session = Writer(tmp_path, start=time.time() - 10 * 86_400).round()
    session.now = time.time() - 86_400
    session.round()
    send(tmp_path, "--since", "2d")
    assert [span["otel_bridge.turn"] for span in sink.spans if span.kind == "round"] == [2]
    assert_sound(sink.spans)
    send(tmp_path)
    assert len(sink.spans) == len(by_id(sink.spans)) == 8


def test_a_since_with_two_meanings_is_refused():
    assert "--since 01/02/2026 is not a time" in cli("import", SUBAGENT, "--since", "01/02/2026", "-o", "-").err


def test_the_pool_and_a_progress_bar_deliver_what_one_writes(tmp_path, sink):
    make_history(tmp_path / "projects", 14)
    screen, terminal = pty.openpty()
    command = [*COMMAND, "import", tmp_path / "projects", "--endpoint", sink.url]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        shown = b""
        while b"Delivered" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert process.returncode == 0 and b"Importing" in shown
    assert_sound(sink.spans)
    assert by_id(sink.spans) == by_id(convert(tmp_path / "projects"))


def test_stdin_is_read_like_a_file(tmp_path):
    path = Writer(tmp_path).round().path
    assert cli_process("import", "-", "-o", "-", stdin=path.read_bytes()).out == cli("import", path, "-o", "-").out


def test_output_keeps_no_state_and_never_overwrites_an_input(home, tmp_path):
    path = Writer(tmp_path).round().path
    before = path.read_bytes()
    assert "is one of the inputs" in cli("import", tmp_path, "--output", path).err
    assert cli("import", path, "--output", tmp_path / "spans.jsonl").status == 0
    assert path.read_bytes() == before
    assert [path.name for path in home.rglob("*") if path.is_file()] == ["price-cache-1.json"]
    assert not (home / "bridge" / "state").exists()


def test_foreign_and_empty_files_in_a_folder_are_only_warned_of(tmp_path):
    shutil.copytree(SUBAGENT, tmp_path / "in")
    (tmp_path / "in" / "notes.txt").write_text("Buy milk")
    (tmp_path / "in" / "new.jsonl").touch()
    result = cli("import", tmp_path / "in", "-o", "-")
    assert result.status == 0
    assert "notes.txt: text without JSON objects" in result.err and "1 empty file" in result.err


def test_the_request_beside_an_empty_stream_is_not_called_foreign(tmp_path):
    folder = shutil.copytree(RECORDINGS / "ag-ui" / "pydantic-multi-turn", tmp_path / "in")
    (folder / "truth.json").unlink(missing_ok=True)
    (folder / "run2.jsonl").write_bytes(b"")
    said = cli("import", folder, "-o", "-").err
    assert "1 empty file" in said and "no format" not in said


@pytest.mark.parametrize(
    ("data", "seen"),
    [
        (b'{"name": "Ada", "age": 36}', "JSON objects with the keys name, age"),
        (b"PK\x03\x04", "binary data; if it is an archive, unpack it first"),
        (b"<html>", "text without JSON objects"),
        (b"a,b\n1,2\n", "text without JSON objects"),
        (
            bytes(8) + b'{"n": 1}',
            "binary data; if it is a log whose rotation left zero bytes at its start, remove them",
        ),
        (b"\x89PNG\0\0\0\1", "binary data; if it is an archive, unpack it first"),
    ],
)
def test_a_named_foreign_file_is_told_what_it_is_and_what_is_accepted(tmp_path, data, seen):
    (tmp_path / "file").write_bytes(data)
    result = cli("import", tmp_path / "file", "-o", "-")
    assert result.status == 1
    assert f"it is {seen}. It reads claude-code, " in result.err
