"""`import` adds to the archive, and sends from it the sessions whose files are gone."""

import shutil
import sqlite3
import time

import pytest

from otel_bridge.archive import intake, writing
from otel_bridge.files.discovery import InputFile
from otel_bridge.reading import importer, planning
from tests.archive.looking import archived_spans, texts_in
from tests.support.projects import level_of, write_config
from tests.support.running import cli, convert
from tests.support.sink import Sink
from tests.support.spans import by_id
from tests.support.transcripts import Writer


@pytest.fixture
def session(home, projects):
    return Writer(projects / "work", start=time.time() - 86_400, cwd=home / "work").round("Paint the fence")


def test_an_import_leaves_the_views_nothing_to_read(session, sink, archive, monkeypatch):
    assert cli("import", "--endpoint", sink.url).status == 0
    imported = archived_spans(archive)
    assert level_of(sink.spans) == "none"
    with monkeypatch.context() as patch:
        patch.delattr(planning, "plan")
        assert "Paint the fence" in cli("show").out

    archive.unlink()
    cli("report")
    assert imported == archived_spans(archive)


@pytest.mark.parametrize(("level", "is_kept"), [("none", False), ("summary", True)])
def test_an_import_keeps_old_summaries_by_the_level(projects, sink, archive, level, is_kept):
    Writer(projects / "old", start=time.time() - 90 * 86_400).round("Paint the shed")
    cli("import", "--endpoint", sink.url, "--content", level)
    assert ("Paint the shed" in texts_in(archive)) == is_kept
    assert "Paint the shed" in cli("show").out


@pytest.mark.parametrize(("level", "has_old"), [("none", False), ("summary", True)])
def test_an_old_session_that_goes_on_has_the_summaries_of_its_recent_calls(projects, sink, archive, level, has_old):
    session = Writer(projects / "old", start=time.time() - 90 * 86_400)
    for command in ("make shed", "make fence"):
        session.prompt()
        session.call(command=command)
        session.stop()
        session.now += 89 * 86_400
    cli("import", "--endpoint", sink.url, "--content", level)
    assert "make fence" in texts_in(archive)
    assert ("make shed" in texts_in(archive)) == has_old
    assert ("make shed" in repr(sink.spans)) == has_old
    assert "make shed" in cli("show").out


def test_sessions_that_share_a_failed_transaction_are_all_read_again(projects, sink, archive, monkeypatch):
    for name in ("fence", "shed"):
        Writer(projects / name, start=time.time() - 86_400).round(f"Paint the {name}")
    index_new_traces = writing.index_new_traces

    def fail_once_both_are_indexed(connection, chunks):
        index_new_traces(connection, chunks)
        if connection.execute("SELECT count(*) FROM rounds").fetchone() == (2,):
            raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(writing, "index_new_traces", fail_once_both_are_indexed)
        patch.setattr(importer, "_LONGEST_TRANSACTION", 600)
        result = cli("import", "--endpoint", sink.url)
    assert result.status == 0
    assert "disk is full" in result.err
    assert texts_in(archive) == ""
    cli("report")
    assert len(archived_spans(archive)) == len(sink.spans) == 8


@pytest.mark.parametrize("flags", [["--since", "1h"], ["--close"], ["."]])
def test_an_import_of_a_part_or_of_closed_work_archives_nothing(session, sink, archive, flags):
    cli("import", "--endpoint", sink.url, *flags)
    assert archived_spans(archive) == []


def test_writing_to_a_file_makes_no_archive(session, archive):
    assert len(convert()) == 4
    assert not archive.exists()


@pytest.mark.parametrize("level", ["none", "summary"])
def test_a_backend_is_filled_after_the_files_are_gone(session, sink, projects, level):
    expected = convert("--content", level)
    cli("report")
    shutil.rmtree(projects.parent)

    assert by_id(convert("--content", level)) == by_id(expected)
    assert cli("import", "--endpoint", sink.url, "--content", level).status == 0
    assert by_id(sink.spans) == by_id(expected)
    assert "Nothing is new" in cli("import", "--endpoint", sink.url).err
    assert cli("import", "--endpoint", sink.url, "--again").status == 0
    assert len(sink.spans) == 8


def test_filters_choose_among_archived_sessions(session, projects):
    other = Writer(projects / "other", start=time.time() - 86_400).round()
    cli("report")
    shutil.rmtree(projects)
    assert {span["session.id"] for span in convert("--session", other.session)} == {other.session}


def test_an_archived_session_goes_to_the_backend_of_its_project_at_its_level(session, home, projects, sink):
    other = Writer(projects / "other", start=time.time() - 86_400).round()
    cli("report")
    shutil.rmtree(projects)
    with Sink() as at_work:
        write_config({home / "work": {"endpoint": at_work.url, "content": "summary"}}, endpoint=sink.url)
        assert cli("import").status == 0
    assert ({span["session.id"] for span in at_work.spans}, level_of(at_work.spans)) == ({session.session}, "summary")
    assert ({span["session.id"] for span in sink.spans}, level_of(sink.spans)) == ({other.session}, "none")


def test_a_session_that_only_the_worker_saw_is_sent_to_a_new_backend_and_not_to_the_old_again(worker, sink):
    gone = worker.session().round()
    worker.session().round()
    worker.deliver(10)
    gone.path.unlink()

    assert cli("import").status == 0
    assert len(sink.spans) == 8
    with Sink() as new:
        assert cli("import", "--endpoint", new.url, "--again").status == 0
    assert sorted(span.id for span in new.spans) == sorted(span.id for span in sink.spans)


def test_an_entry_of_a_database_is_gone_only_if_that_database_was_listed_without_it(archive):
    database = InputFile(str(archive.with_name("agent.db")), 1, 1, named=False, label="agent.db")
    entries = [database.with_entry(key, 1, 1) for key in ("kept", "deleted")]
    paths = {entry.path for entry in entries}
    archive.parent.mkdir(parents=True)
    archive.with_name("agent.db").touch()
    assert intake._deleted_among(paths, entries[:1]) == [entries[1].path]
    assert intake._deleted_among(paths, []) == []  # Another agent was asked for.


def test_a_damaged_archive_does_not_stop_an_import(session, sink, archive):
    archive.parent.mkdir(parents=True)
    archive.write_bytes(b"no database" * 100)
    result = cli("import", "--endpoint", sink.url)
    assert (result.status, len(sink.spans)) == (0, 4)
    assert f"{archive} is damaged" in result.err
