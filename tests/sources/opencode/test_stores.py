"""OpenCode's sessions are found and read in each of its formats, also while it is writing them."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.sources.opencode.making import Writer, recently_ms
from tests.sources.opencode.samples import replay
from tests.sources.opencode.stores import CASES, Database, Storage, query
from tests.support.running import cli, cli_process, convert
from tests.support.spans import assert_sound, by_id, named, one


def export_of(case):
    """Return what `opencode export` prints for the first session of a recording."""
    key, created, updated = query(case, "SELECT id, time_created, time_updated FROM session ORDER BY time_created")[0]
    info = {"id": key, "directory": "/home/dev/project", "version": "1.19.5"}
    messages = []
    for message_id, data in query(case, f"SELECT id, data FROM message WHERE session_id = '{key}'"):
        rows = query(case, f"SELECT id, data FROM part WHERE message_id = '{message_id}' ORDER BY id")
        parts = [json.loads(part) | {"id": part_id} for part_id, part in rows]
        messages.append({"info": json.loads(data) | {"id": message_id}, "parts": parts})
    return json.dumps(
        {"info": info | {"time": {"created": created, "updated": updated}}, "messages": messages}, indent=2
    )


def prompts_shown():
    return [line for line in cli("show", "--last", "9").out.splitlines() if line.startswith(">")]


def test_all_formats_give_the_same_spans_and_together_give_them_once(tmp_path):
    (tmp_path / "export.json").write_text(export_of("failing_command"))
    for _ in replay("failing_command", Storage)(tmp_path):
        pass
    expected = by_id(convert(CASES / "failing_command", "--content", "full"))
    assert len(expected) == 9
    for paths in ([tmp_path / "export.json"], [tmp_path / "storage"], [tmp_path, CASES / "failing_command"]):
        assert by_id(convert(*paths, "--content", "full")) == expected


@pytest.mark.parametrize(
    "save", [lambda text: text.replace("\n", "\r\n").encode("utf-16"), lambda text: gzip.compress(text.encode())]
)
def test_an_export_may_be_saved_in_any_way(tmp_path, save):
    (tmp_path / "session.json").write_bytes(save(export_of("interrupt")))
    assert by_id(convert(tmp_path)) == by_id(convert(CASES / "interrupt"))


def test_a_session_that_went_on_after_its_migration_is_read_from_the_database(database):
    old = Writer(Storage(database.folder))
    old.round("Old.")
    assert prompts_shown() == ["> Old."]

    old.store = database
    old.info["time"]["updated"] = old.wait()
    database.put_session(old.info)
    old.round("New.")
    assert [
        span["otel_bridge.summary"]
        for span in convert("--agent", "opencode", "--content", "summary")
        if span.kind == "round"
    ] == ["New."]


@pytest.mark.parametrize(
    ("variable", "value", "path"),
    [
        ("XDG_DATA_HOME", "{home}/data", "data/opencode/opencode.db"),
        ("OPENCODE_DB", "{home}/elsewhere/sessions", "elsewhere/sessions"),
        ("OPENCODE_DB", "work.sqlite", ".local/share/opencode/work.sqlite"),
        ("OPENCODE_DB", ":memory:", ".local/share/opencode/opencode-dev.db"),
    ],
)
def test_the_history_is_found_under_its_variables(home, monkeypatch, variable, value, path):
    monkeypatch.setenv(variable, value.format(home=home))
    with closing(Database((home / path).parent, (home / path).name)) as database:
        Writer(database).round("Found.")
    assert prompts_shown() == ["> Found."]


def test_the_views_see_what_is_only_in_the_write_ahead_log(database):
    session = Writer(database, recently_ms())
    session.round("First.")
    assert prompts_shown() == ["> First."]
    before = database.path.stat()
    session.round("Second.")
    assert (database.path.stat().st_size, database.path.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    assert prompts_shown() == ["> First.", "> Second."]


def test_an_import_reads_only_the_sessions_that_have_changed(database, sink):
    command = ("import", "--agent", "opencode", "--endpoint", sink.url)
    quiet = Writer(database)
    busy = Writer(database)
    quiet.round()
    busy.round()
    assert "Read 8 spans in 2 traces." in cli(*command).err
    assert "Nothing is new" in cli(*command).err
    busy.round()
    assert "Read 8 spans in 2 traces; 4 of them had been imported before." in cli(*command).err
    assert len(sink.spans) == 12


def test_work_in_progress_is_held_back_and_sent_when_it_has_ended(database, sink):
    command = ("import", "--agent", "opencode", "--endpoint", sink.url)
    session = Writer(database, recently_ms())
    session.prompt()
    message = session.begin()
    call = session.start_call(message)
    assert f"a round of session {session.id}, open since" in cli(*command).err
    assert "(running)" in cli("show").out
    assert sink.spans == []

    session.end_call(call, exit=0)
    session.complete(message)
    session.say()
    cli(*command)
    assert [span.outcome for span in sink.spans] == ["ok"] * 4


def test_each_session_goes_to_the_backend_of_its_project(home, database, sink):
    (home / "bridge").mkdir()
    (home / "bridge" / "config.toml").write_text(f'[projects."{home}/open"]\ncontent = "summary"\n')
    Writer(database, directory=f"{home}/open").round("Public.")
    Writer(database, directory=f"{home}/closed").round("Private.")
    cli("import", "--agent", "opencode", "--endpoint", sink.url)
    assert {span.get("otel_bridge.summary") for span in sink.spans if span.kind == "round"} == {"Public.", None}


def test_the_whole_data_folder_may_be_named_and_stays_as_it_is(database, session):
    session.round()
    (database.folder / "auth.json").write_text('{"mock": {"key": "dummy"}}')
    (database.folder / "log").mkdir()
    (database.folder / "log" / "dev.log").write_text("INFO started")
    assert cli("check", database.folder).err == "No findings in 1 trace.\n"

    database.close()
    before = {path: path.stat().st_mtime_ns for path in database.folder.rglob("*")}
    assert len(convert(database.folder)) == 4
    assert {path: path.stat().st_mtime_ns for path in database.folder.rglob("*")} == before


def test_a_copy_with_its_log_and_a_database_on_stdin_are_read(tmp_path, database, session):
    session.round()
    for suffix in ("", "-wal"):
        shutil.copy(f"{database.path}{suffix}", tmp_path / f"backup.db{suffix}")
    assert len(convert(tmp_path)) == 4
    database.close()
    assert "Wrote 4 spans" in cli_process("import", "-", "--output", "-", stdin=database.path.read_bytes()).err


def test_the_output_cannot_replace_the_database(database, session):
    session.round()
    assert "is one of the inputs" in cli("import", database.path, "--output", database.path).err


def test_a_damaged_row_is_named_and_the_rest_is_kept(database, session):
    session.round()
    (row,) = database.connection.execute("SELECT id FROM part WHERE data LIKE '%callID%'").fetchone()
    database.connection.execute("UPDATE part SET data = substr(data, 1, 30) WHERE id = ?", (row,))
    assert f"{database.path}: the row {row} was left out: it is no JSON object" in cli("show", database.path).err
    assert [span.kind for span in convert(database.path)] == ["model", "model", "round"]


def test_half_an_emoji_and_a_field_of_a_new_type_lose_nothing(database, session):
    session.prompt("Cut \ud83d")
    session.say(error="none")
    spans = convert(database.path, "--content", "summary")
    assert one(spans, "invoke_agent opencode")["otel_bridge.summary"] == "Cut \ufffd"
    assert one(spans, "chat mock-model")["gen_ai.usage.input_tokens"] == 100


def test_a_database_that_cannot_be_read_is_named_with_the_cause(tmp_path):
    (tmp_path / "opencode.db").write_bytes((CASES / "fork" / "opencode.db").read_bytes()[:50_000])
    message = f"{tmp_path}/opencode.db: cannot be read as OpenCode's database: database disk image is malformed"
    assert message in cli("show", tmp_path).err

    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE session (id)")
    assert "it is an SQLite database that is damaged, compressed or another" in cli("show", tmp_path / "other.db").err


def test_a_damaged_file_of_an_old_version_is_named(tmp_path):
    storage = shutil.copytree(CASES / "v1.1.53", tmp_path / "old")
    prompt = min(storage.glob("storage/message/*/*.json"), key=lambda path: path.name)
    prompt.write_text("")
    assert f"{prompt}: the file holds no record" in cli("show", storage).err
    spans = convert(storage)
    assert_sound(spans)
    assert len(named(spans, "chat mock-model")) == 5
    assert one(spans, "invoke_agent opencode")["otel_bridge.trigger"] == "unknown"


def test_the_formats_of_version_2_are_named_and_not_misread(tmp_path, database, session):
    session.round()
    database.connection.execute("CREATE TABLE session_v2 (id)")
    message = {"id": "msg_1", "type": "user", "text": "Hello.", "time": {"created": 1}}
    (tmp_path / "new.json").write_text(json.dumps({"info": {"id": "ses_1"}, "messages": [message]}))
    said = cli("import", database.path, tmp_path, "--output", "-").err
    assert f"{database.path}: what OpenCode 2 has written here was left out" in said
    assert f"{tmp_path}/new.json:1: what OpenCode 2 has written here was left out" in said
    assert "Wrote 4 spans" in said


def test_a_deleted_session_stays_in_the_archive_and_can_be_imported(database, sink):
    session = Writer(database, recently_ms())
    session.round("Kept.")
    assert prompts_shown() == ["> Kept."]
    database.connection.execute("DELETE FROM session")
    Writer(database, recently_ms() + 60_000).round("Later.")
    assert prompts_shown() == ["> Kept.", "> Later."]
    cli("import", "--agent", "opencode", "--endpoint", sink.url)
    assert len(sink.spans) == 8
