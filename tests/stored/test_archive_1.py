"""`archive-1.db.gz` is an archive of format 1. Every later version must open it, so it is never remade.

It has a session that was seen both live and in its file, with permission waits. Two more were only read from files, and
the older of them has lost its summaries. One round is a program's. All files are gone.
"""

import gzip
import sqlite3
import time
from contextlib import closing

import pytest
from inline_snapshot import snapshot

from otel_bridge.archive.database import FORMAT_VERSION
from tests.support.places import ROOT
from tests.support.running import cli, convert
from tests.support.transcripts import Writer
from tests.support.viewing import report_rows

MADE_AT = 1_798_761_600


@pytest.fixture(autouse=True)
def archive(home, monkeypatch):
    path = home / "bridge" / "state" / "archive.db"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.decompress((ROOT / "tests" / "stored" / "archive-1.db.gz").read_bytes()))
    monkeypatch.setattr(time, "time_ns", lambda: MADE_AT * 10**9)
    return path


def test_the_views_show_all_that_it_holds():
    rows = report_rows("totals", "--by", "agent")
    assert [(row["agent"], row["rounds"], row["tool_calls"], row["input_tokens"]) for row in rows] == snapshot(
        [("claude-code", 4, 5, 36918), ("shop", 1, 0, None)]
    )
    shown = cli("show", "--all", "--expand")
    for expected in ("Paint the gate", "ls paint", "No such file", "wait permission", "helper"):
        assert expected in shown.out
    assert shown.err == ""


def test_import_sends_the_sessions_with_their_resource():
    spans = convert()
    assert len(spans) == snapshot(20)
    assert {(span.resource["service.name"], span.resource["user.name"]) for span in spans} == {("claude-code", "ada")}


def test_it_takes_new_work(home, archive):
    before = report_rows("totals")[0]["rounds"]
    Writer(home / ".claude" / "projects" / "shop", start=MADE_AT - 600).round()
    assert report_rows("totals")[0]["rounds"] == before + 1
    with closing(sqlite3.connect(archive)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
