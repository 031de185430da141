"""Another program's database is read while it is in use, and is left as it was."""

import pickle
import sqlite3
from contextlib import closing

import pytest

from otel_bridge.files.databases import ReadOnlyDatabase


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a #1 50%?.db"


@pytest.fixture
def owner(path):
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript("CREATE TABLE notes (text); CREATE TABLE keys (key); INSERT INTO notes VALUES ('a')")
        yield connection


def notes(database):
    with database.snapshot() as connection:
        return [text for (text,) in connection.execute("SELECT text FROM notes")]


def test_a_commit_to_the_log_is_seen_and_changes_the_version(path, owner):
    database = ReadOnlyDatabase(str(path), ["notes"])
    before = database.version()
    assert database.version() == before
    owner.execute("INSERT INTO notes VALUES ('b')")
    assert database.version() != before
    assert notes(database) == [b"a", b"b"]


def test_a_snapshot_stays_the_same_and_blocks_no_writer(path, owner):
    with ReadOnlyDatabase(str(path), ["notes"]).snapshot() as connection:
        assert connection.execute("SELECT count(*) FROM notes").fetchone() == (1,)
        owner.execute("INSERT INTO notes VALUES ('b')")
        assert connection.execute("SELECT count(*) FROM notes").fetchone() == (1,)


@pytest.mark.parametrize("sql", ["SELECT key FROM keys", "DELETE FROM notes", "CREATE TABLE ours (a)"])
def test_no_other_table_can_be_read_and_nothing_written(path, owner, sql):
    database = ReadOnlyDatabase(str(path), ["notes"])
    with pytest.raises(OSError, match=r"prohibited|not authorized"), database.snapshot() as connection:
        connection.execute(sql)
    assert notes(database) == [b"a"]


def test_a_database_at_rest_gets_no_files_beside_it_and_is_followed_when_it_is_opened_again(path, owner):
    owner.close()
    database = ReadOnlyDatabase(str(path), ["notes"])
    assert notes(database) == [b"a"]
    assert list(path.parent.iterdir()) == [path]
    with closing(sqlite3.connect(path, isolation_level=None)) as again:
        again.execute("INSERT INTO notes VALUES ('b')")
        assert notes(database) == [b"a", b"b"]


def test_the_log_of_a_linked_database_is_found(path, owner, home):
    (home / "link.db").symlink_to(path)
    assert notes(ReadOnlyDatabase(str(home / "link.db"), ["notes"])) == [b"a"]


def test_it_can_be_sent_to_another_process_after_use(path, owner):
    database = ReadOnlyDatabase(str(path), ["notes"])
    notes(database)
    assert notes(pickle.loads(pickle.dumps(database))) == [b"a"]


def test_a_damaged_schema_is_an_error_of_the_file(path, owner):
    owner.close()
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE notes", b"CREATE \xffABLE notes"))
    with pytest.raises(OSError, match="malformed database schema"):
        notes(ReadOnlyDatabase(str(path), ["notes"]))
