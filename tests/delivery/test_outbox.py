"""The outbox keeps spans, counts them exactly, and still opens in its released format."""

import gzip
import os
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.delivery.balance import Balance
from otel_bridge.delivery.database import FORMAT_VERSION, OutboxError
from otel_bridge.delivery.outbox import Outbox, OutboxFull
from tests.delivery.making import encoded, stored, sum_checked
from tests.support.places import ROOT

REFUSED_AND_RETRIED = """
import pathlib, re, sys
from otel_bridge.delivery.outbox import Outbox
from tests.delivery.making import encoded

def peak_kilobytes():
    return int(re.search("VmHWM:(.*)kB", pathlib.Path("/proc/self/status").read_text())[1])

outbox = Outbox(pathlib.Path(sys.argv[1]), "here")
for start in range(0, 60_000, 2000):
    outbox.add(encoded(range(start, start + 2000), padding=1000))
while batches := outbox.next_batches(2**21):
    outbox.set_aside(batches, "no")
before = peak_kilobytes()
outbox.retry_refused()
print(outbox.balance().waiting, peak_kilobytes() - before)
while batches := outbox.next_batches(2**21):
    outbox.remove(batches)
"""


@pytest.fixture
def outbox(tmp_path):
    with closing(Outbox(tmp_path / "state", "here")) as opened:
        yield opened


@pytest.fixture
def other(outbox):
    with closing(Outbox(outbox.folder, "there")) as opened:
        yield opened


def test_spans_stay_until_they_are_removed_and_are_remembered_after(outbox):
    assert outbox.add(encoded([0, 1, 1, 2])) == 3
    outbox.close()
    assert stored(outbox) == stored(outbox) == [0, 1, 2]
    outbox.remove(outbox.next_batches(2**20))
    outbox.close()
    assert outbox.add(encoded(range(5))) == 2
    assert stored(outbox) == [3, 4]
    assert outbox.balance() == Balance(added=5, delivered=3, waiting=2)
    assert outbox.add(encoded(range(5)), again=True) == 5


def test_more_spans_than_sqlite_takes_parameters(outbox):
    spans = encoded(range(33_000))
    assert outbox.add(spans[:20_000]) == 20_000
    assert outbox.add(spans) == 13_000


def test_each_destination_has_its_own_record(outbox, other):
    outbox.add(encoded(range(3)))
    outbox.mark_files_read(["file"])
    assert other.add(encoded(range(2))) == 2
    assert outbox.files_read(["file", "new"]) == {"file"}
    assert other.files_read(["file"]) == set()
    assert {name: balance.waiting for name, balance in outbox.balances().items()} == {"here": 3, "there": 2}


def test_a_request_stays_within_its_size_and_the_oldest_go_first(outbox):
    outbox.add(encoded(range(100), padding=50_000))
    sent = []
    while batches := outbox.next_batches(1_200_000):
        assert sum(len(batch.body) for batch in batches) <= 1_200_000
        sent += [batch.id for batch in batches]
        outbox.remove(batches)
    assert sent == sorted(sent)
    assert outbox.balance().delivered == 100


def test_only_its_owner_can_read_it(outbox):
    outbox.add(encoded([0]))
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (outbox.folder, *outbox.folder.iterdir())} == {0}


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
def test_a_large_outbox_needs_no_temporary_folder_and_little_memory(tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    os.utime(temporary, (0, 0))  # SQLite deletes its files at once, so only this time shows them.
    environment = os.environ | {"SQLITE_TMPDIR": str(temporary)}
    command = [sys.executable, "-c", REFUSED_AND_RETRIED, tmp_path / "state"]
    waiting, added_kilobytes = map(int, subprocess.check_output(command, env=environment, cwd=ROOT).split())
    assert waiting == 60_000
    assert added_kilobytes < 20_000
    assert temporary.stat().st_mtime == 0


def test_the_file_shrinks_again(outbox):
    outbox.add(encoded(range(200), padding=50_000))
    outbox.remove(outbox.next_batches(2**30))
    outbox.close()
    assert sum(path.stat().st_size for path in outbox.folder.iterdir()) < 500_000


def test_at_the_cap_nothing_is_added_or_remembered(tmp_path):
    with closing(Outbox(tmp_path, "here", max_mb=0.1)) as outbox:
        outbox.add(encoded(range(3), padding=50_000))
        with pytest.raises(OutboxFull, match="max_disk_mb"):
            outbox.add(encoded([3]))
        outbox.remove(outbox.next_batches(2**20))
        assert outbox.add(encoded([3])) == 1


def test_endless_reasons_do_not_grow_the_tally(outbox):
    for number in range(80):
        outbox.count_dropped(1, f"reason {number}")
    dropped = sum_checked(outbox.balance()).dropped
    assert len(dropped) == 51
    assert dropped["other reasons"] == 30


def test_moved_spans_are_neither_sent_twice_nor_taken_for_sent(outbox, other):
    other.add(encoded(range(4)))
    other.mark_files_read(["file"])
    outbox.add(encoded([2, 3, 4]))
    assert outbox.take_over("there") == 4
    assert stored(outbox) == [0, 1, 2, 3, 4]
    assert outbox.add(encoded(range(4))) == 0
    assert other.balance() == Balance()
    assert other.files_read(["file"]) == set()
    assert other.add(encoded(range(4))) == 4


def test_writers_side_by_side_add_each_span_once(outbox):
    def add(start):
        with closing(Outbox(outbox.folder, "here")) as own:
            return sum(own.add(encoded(range(n, n + 20))) for n in range(start, 400, 10))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(add, [0, 0, 10, 20])) == 410
    assert stored(outbox) == list(range(410))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_both_sides_of_a_fork_can_write(outbox):
    outbox.add(encoded([0]))
    child = os.fork()
    if child == 0:
        try:
            outbox.add(encoded([1]))
        finally:
            os._exit(0)
    outbox.add(encoded([2]))
    os.waitpid(child, 0)
    assert stored(outbox) == [0, 1, 2]


def test_a_deleted_outbox_starts_again(outbox):
    outbox.add(encoded([0]))
    for path in outbox.folder.iterdir():
        path.unlink()
    outbox.add(encoded([1]))
    with closing(Outbox(outbox.folder, "here")) as fresh:
        assert stored(fresh) == [1]


ACTIONS = st.sampled_from(["add", "again", "deliver", "reject", "split", "refuse", "postpone", "retry", "move", "drop"])


@given(st.lists(st.tuples(ACTIONS, st.booleans(), st.integers(1, 30)), min_size=5, max_size=30))
def test_the_sum_is_exact_after_any_steps(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("state")
    with closing(Outbox(folder, "here")) as here, closing(Outbox(folder, "there")) as there:
        # Both start with spans, so that even a short run of steps has some to act on.
        here.add(encoded(range(5)))
        there.add(encoded(range(3, 8)))
        for action, is_here, number in steps:
            outbox = here if is_here else there
            batches = outbox.next_batches(number * 50)
            match action:
                case "add" | "again":
                    outbox.add(encoded(range(number, 2 * number)), again=action == "again")
                case "deliver":
                    outbox.remove(batches)
                    outbox.remove(batches)
                case "reject":
                    outbox.remove(batches, number, "too old")
                case "split" if batches and batches[0].spans > 1:
                    outbox.split(batches[0])
                case "refuse":
                    outbox.set_aside(batches, "bad")
                case "postpone":
                    outbox.postpone(batches)
                case "retry":
                    outbox.retry_refused()
                case "move":
                    here.take_over(outbox.destination)
                case "drop":
                    outbox.count_dropped(number, "full")
            for balance in here.balances().values():
                sum_checked(balance)


def test_an_outbox_of_a_newer_version_is_left_as_it_is(outbox):
    outbox.add(encoded([0]))
    outbox.close()
    path = outbox.folder / "outbox.db"
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    with pytest.raises(OutboxError, match="written by a newer otel-bridge"):
        outbox.add(encoded([1]))
    assert list(outbox.folder.iterdir()) == [path]
    assert path.read_bytes() == before


def test_an_outbox_of_format_1_still_opens(outbox):
    """The fixture must never be written again: it stands for the files that users have."""
    outbox.folder.mkdir()
    (outbox.folder / "outbox.db").write_bytes(gzip.decompress(Path(__file__).with_name("outbox-1.db.gz").read_bytes()))
    assert outbox.balance() == Balance(11, 3, 4, {"HTTP 400": 2}, {"too old": 1}, {"full": 1}, problem="HTTP 503")
    assert stored(outbox) == [6, 7, 8, 9]
    assert outbox.files_read(["file"]) == {"file"}
    assert outbox.add(encoded(range(11))) == 1
    outbox.retry_refused()
    assert stored(outbox) == [4, 5, 6, 7, 8, 9, 10]
