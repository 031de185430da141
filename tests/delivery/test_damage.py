"""A damaged outbox costs only what cannot be read, and says what that was."""

import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from otel_bridge.delivery.outbox import Outbox
from tests.delivery.making import encoded, numbers_of, sum_checked
from tests.support.spans import spans_of_protobuf

PAGE = 16384
WAITING = set(range(10, 130))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The file, with 10 spans delivered and 12 batches of 10 waiting."""
    folder = tmp_path_factory.mktemp("sound")
    with closing(Outbox(folder, "here")) as outbox:
        outbox.add(encoded(range(10)))
        outbox.remove(outbox.next_batches(PAGE))
        for start in range(10, 130, 10):
            outbox.add(encoded(range(start, start + 10), padding=2000))
    return (folder / "outbox.db").read_bytes()


def emptied(folder, data=None):
    """Use the outbox as a command does. Gives the old spans that came out, and the balance."""
    if data is not None:
        folder.mkdir(exist_ok=True)
        (folder / "outbox.db").write_bytes(data)
    with closing(Outbox(folder, "here")) as outbox:
        outbox.balance()
        outbox.add(encoded([1000]))
        spans = []
        for _ in range(20):
            batches = outbox.next_batches(3 * PAGE)
            spans += [span for batch in batches for span in spans_of_protobuf(batch.body)]
            outbox.remove(batches)
        assert not outbox.has_waiting()
        *old, new = numbers_of(spans)
        assert (new, len(set(old))) == (1000, len(old))
        return set(old), sum_checked(outbox.balance())


def assert_no_silent_loss(old, balance):
    """A count of 0 stands for a loss of unknown size."""
    assert old <= WAITING
    assert old == WAITING or sum(balance.dropped.values()) == len(WAITING - old) or 0 in balance.dropped.values()


@pytest.mark.parametrize("fill", [b"\0", b"\xa5"])
def test_any_one_page_overwritten(tmp_path, sound, fill):
    for start in range(0, len(sound), PAGE):
        old, balance = emptied(tmp_path / str(start), sound[:start] + fill * PAGE + sound[start + PAGE :])
        assert_no_silent_loss(old, balance)
        is_root_of_batches = start == 2 * PAGE
        assert len(old) >= 80 or is_root_of_batches, start // PAGE


def test_the_first_page_holds_nothing_that_cannot_be_made_again(tmp_path, sound):
    old, balance = emptied(tmp_path, b"not a database" * 300 + sound[4200:])
    assert (old, balance.delivered, balance.dropped) == (WAITING, 131, {})


@pytest.mark.parametrize("kept", [50, PAGE, 9 * PAGE + 5, 20 * PAGE, -100])
def test_a_file_cut_short(tmp_path, sound, kept):
    assert_no_silent_loss(*emptied(tmp_path, sound[:kept]))


def test_a_changed_byte_in_a_span_costs_its_batch(tmp_path, sound):
    old, balance = emptied(tmp_path, sound.replace(b"x" * 1000, b"x" * 999 + b"y", 1))
    assert (len(old), balance.dropped) == (110, {"damaged on disk": 10})


def test_changed_bytes_among_names_and_counts(tmp_path, sound):
    chance = random.Random(0)
    places = [index for index in range(100, 12 * PAGE) if sound[index] not in b"\0x"]
    for attempt in range(150):
        data = bytearray(sound)
        data[chance.choice(places)] = chance.randrange(256)
        old, balance = emptied(tmp_path / str(attempt), data)
        assert old == WAITING or balance.dropped


def test_what_was_sent_is_still_known_after_a_repair(tmp_path, sound):
    emptied(tmp_path, sound[: -3 * PAGE])
    with closing(Outbox(tmp_path, "here")) as outbox:
        assert outbox.add(encoded(range(10))) == 0
    assert len(list(tmp_path.glob("outbox-damaged-*.db"))) == 1


def test_a_batch_in_flight_during_a_repair_is_not_sent_again(tmp_path, sound):
    (tmp_path / "outbox.db").write_bytes(sound)
    with closing(Outbox(tmp_path, "here")) as outbox:
        in_flight = outbox.next_batches(3 * PAGE)
        outbox.close()
        (tmp_path / "outbox.db").write_bytes(b"\0" * 100 + sound[100:])
        outbox.remove(in_flight)
    assert emptied(tmp_path)[0] == set(range(30, 130))


def test_a_repair_that_is_killed_is_finished_by_the_next_command(tmp_path, sound):
    (tmp_path / "outbox.db").write_bytes(b"\0" * 100 + sound[100:])
    script = """
import os, pathlib, sys
from otel_bridge.delivery import outbox, salvage
salvage.insert_batch = lambda *_, **__: os.kill(os.getpid(), 9)
outbox.Outbox(pathlib.Path(sys.argv[1]), "here").balance()
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
    old, balance = emptied(tmp_path)
    assert (old, balance.added) == (WAITING, 131)


def test_writers_that_meet_the_damage_together_repair_it_once(tmp_path, sound):
    def write(folder, start):
        with closing(Outbox(folder, "here")) as outbox:
            outbox.add(encoded([start]))
            return outbox.balance()

    for folder in (tmp_path / str(attempt) for attempt in range(20)):
        folder.mkdir()
        (folder / "outbox.db").write_bytes(b"\0" * 100 + sound[100:])
        with ThreadPoolExecutor(4) as pool:
            balances = list(pool.map(write, [folder] * 4, range(2000, 2004)))
        assert max(balance.waiting for balance in balances) == len(WAITING) + 4
        assert len(list(folder.glob("outbox-damaged-*.db"))) == 1
