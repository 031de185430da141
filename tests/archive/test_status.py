"""`status` says in one line what the archive holds."""

import re
import time

from tests.support.running import cli
from tests.support.transcripts import Writer


def archive_line(sink):
    result = cli("status", "--endpoint", sink.url)
    assert result.status == 0
    return re.search(r"(?m)^Archive +(.*)$", result.out)[1]


def test_an_empty_a_filled_a_damaged_and_a_turned_off_archive(sink, projects, archive, monkeypatch):
    assert archive_line(sink) == "empty"
    assert not archive.exists()

    start = time.time() - 3 * 86_400
    Writer(projects / "shop", start=start).round().round()
    cli("report")
    pattern = r"2 traces of 1 session since \d{4}-\d\d-\d\d, 0\.1 of 1,024 MB, kept for 365 days"
    assert re.fullmatch(pattern, archive_line(sink))

    archive.write_bytes(b"no database" * 100)
    assert "is damaged" in archive_line(sink)
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_DAYS", "0")
    assert archive_line(sink) == "off"
