"""A damaged outbox is moved aside and started anew, its loss is told, and its spans can be sent again."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from otel_bridge.delivery.balance import UNKNOWN_COUNT, Balance
from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.pipeline.destination import Destination
from otel_bridge.settings.folders import state_folder
from otel_bridge.settings.load import load_settings
from tests.delivery.making import OTHER_SESSION, SESSION, encoded, numbers_of, outbox_for, stored, sum_checked
from tests.support.running import cli, convert
from tests.support.sink import Reply
from tests.support.spans import spans_of_protobuf

PAGE = 16384
WAITING = set(range(10, 130))
LOSS = "an unknown number of spans dropped (the outbox was damaged, and was moved to outbox-damaged-"

planned_damage = pytest.mark.usefixtures("outbox_may_be_moved_aside")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """Return the bytes of an outbox with 10 spans delivered and 12 batches of 10 waiting."""
    folder = tmp_path_factory.mktemp("healthy")
    with closing(Outbox(folder, "here")) as outbox:
        outbox.add(encoded(range(10)))
        outbox.remove(outbox.next_batches(PAGE))
        for start in range(10, 130, 10):
            outbox.add(encoded(range(start, start + 10), padding=2000))
    return (folder / "outbox.db").read_bytes()


def write_outbox(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "outbox.db").write_bytes(data)


def without_header(data):
    return bytes(100) + data[100:]


def moved_aside(folder):
    return list(folder.glob("outbox-damaged-*.db"))


def empty(folder):
    """Use the outbox as a command does. Return the numbers of the spans that came out, and the balance."""
    with closing(Outbox(folder, "here")) as outbox:
        outbox.balance()
        spans = []
        while batches := outbox.next_batches(3 * PAGE):
            for batch in batches:
                spans += spans_of_protobuf(batch.body)
            outbox.remove(batches)
        assert outbox.add(encoded([1000])) == 1
        assert stored(outbox) == [1000]
        return set(numbers_of(spans)), sum_checked(outbox.balance())


def assert_no_silent_loss(folder):
    numbers, balance = empty(folder)
    assert numbers <= WAITING
    if moved_aside(folder):
        assert list(balance.dropped.values()) == [UNKNOWN_COUNT]
    else:
        assert sum(balance.dropped.values()) == len(WAITING - numbers)


@planned_damage
@pytest.mark.parametrize("fill", [b"\0", b"\xa5"])
def test_any_one_page_overwritten(tmp_path, healthy, fill):
    for start in range(0, len(healthy), PAGE):
        folder = tmp_path / str(start)
        write_outbox(folder, healthy[:start] + fill * PAGE + healthy[start + PAGE :])
        try:
            assert_no_silent_loss(folder)
        except OutboxError as error:
            # A wild page number makes SQLite say that the disk is full, which is no proof of damage.
            assert "disk is full" in str(error)
            assert "move that file away" in str(error)
            assert moved_aside(folder) == []


@planned_damage
@pytest.mark.parametrize("kept", [50, PAGE, 9 * PAGE + 5, 20 * PAGE, -100])
def test_a_file_cut_short(tmp_path, healthy, kept):
    write_outbox(tmp_path, healthy[:kept])
    assert_no_silent_loss(tmp_path)


@planned_damage
def test_the_damaged_file_is_kept_as_it_was(tmp_path, healthy):
    write_outbox(tmp_path, without_header(healthy))
    numbers, balance = empty(tmp_path)
    (aside,) = moved_aside(tmp_path)
    assert aside.read_bytes() == without_header(healthy)
    assert numbers == set()
    assert balance.dropped == {f"the outbox was damaged, and was moved to {aside.name}": UNKNOWN_COUNT}


def test_a_changed_byte_in_a_span_costs_only_its_batch(tmp_path, healthy):
    write_outbox(tmp_path, healthy.replace(b"x" * 1000, b"x" * 999 + b"y", 1))
    numbers, balance = empty(tmp_path)
    assert len(numbers) == 110
    assert balance.dropped == {"damaged on disk": 10}


def test_a_changed_byte_is_counted_when_spans_move_to_another_destination(tmp_path, healthy):
    write_outbox(tmp_path, healthy.replace(b"x" * 1000, b"x" * 999 + b"y", 1))
    with closing(Outbox(tmp_path, "there")) as outbox:
        assert outbox.take_over("here") == 120
        assert outbox.balances() == {
            "here": Balance(added=10, delivered=10),
            "there": Balance(added=120, waiting=110, dropped={"damaged on disk": 10}),
        }


def change(folder, statement):
    with closing(sqlite3.connect(folder / "outbox.db", isolation_level=None)) as db:
        db.execute(statement)


@pytest.mark.parametrize(
    ("statement", "message"),
    [("DROP TABLE usage", "no such table"), ("CREATE UNIQUE INDEX one ON batches (checksum)", "UNIQUE constraint")],
)
def test_another_sql_error_is_no_damage(tmp_path, healthy, statement, message):
    write_outbox(tmp_path, healthy)
    change(tmp_path, statement)
    with closing(Outbox(tmp_path, "here")) as outbox:
        with pytest.raises(OutboxError, match=message):
            outbox.add(encoded(range(10, 20), padding=2000), again=True)
        assert set(stored(outbox)) == WAITING


def test_a_wrong_count_is_shown_as_it_is(tmp_path, healthy):
    write_outbox(tmp_path, healthy)
    change(tmp_path, "UPDATE tally SET spans = 7 WHERE fate = 'delivered'")
    with closing(Outbox(tmp_path, "here")) as outbox:
        assert outbox.balance() == Balance(added=130, delivered=7, waiting=120)


@planned_damage
def test_a_batch_in_flight_is_not_taken_for_one_of_the_new_outbox(tmp_path):
    with closing(Outbox(tmp_path, "here")) as outbox:
        outbox.add(encoded([0]))
        in_flight = outbox.next_batches(PAGE)
        outbox.close()
        write_outbox(tmp_path, b"not a database" * 100)
        outbox.add(encoded([1]))
        outbox.set_aside(in_flight, "bad")
        outbox.remove(in_flight)
        assert stored(outbox) == [1]


@planned_damage
def test_the_loss_is_told_though_the_process_that_found_it_was_killed(tmp_path, healthy):
    write_outbox(tmp_path, without_header(healthy))
    script = """
import os, pathlib, signal, sys
from otel_bridge.delivery.outbox import Outbox
Outbox(pathlib.Path(sys.argv[1]), "here", warn=lambda message: os.kill(os.getpid(), signal.SIGKILL)).balance()
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    assert not (tmp_path / "outbox.db").exists()
    _, balance = empty(tmp_path)
    assert list(balance.dropped.values()) == [UNKNOWN_COUNT]


@planned_damage
def test_writers_that_meet_the_damage_together_move_it_once(tmp_path, healthy):
    def write(folder, number):
        with closing(Outbox(folder, "here")) as outbox:
            outbox.add(encoded([number]))

    for attempt in range(10):
        folder = tmp_path / str(attempt)
        write_outbox(folder, without_header(healthy))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, [folder] * 4, range(4)))
        numbers, balance = empty(folder)
        assert numbers == {0, 1, 2, 3}
        assert len(moved_aside(folder)) == len(balance.dropped) == 1


@planned_damage
def test_a_long_running_program_warns_at_once(sink, healthy):
    write_outbox(state_folder(), without_header(healthy))
    warnings = []
    with closing(Destination(load_settings(endpoint=sink.url), warn=warnings.append)) as destination:
        assert destination.store(encoded([0]))
        assert destination.sender.drain()
    (warning,) = warnings
    assert "the outbox was damaged" in warning
    assert "otel-bridge import --again" in warning


def wipe_header(data):
    """Damage the file so that the first statement on it fails."""
    return without_header(data)


def wipe_batches(data):
    """Damage the file so that the counts can still be read, and only reading or adding a batch fails."""
    return data[: 2 * PAGE] + bytes(PAGE) + data[3 * PAGE :]


def change_a_span(data):
    """Damage the file so that only the batch's checksum can tell."""
    return data.replace(b"execute_tool", b"execute_fool", 1)


@planned_damage
@pytest.mark.parametrize("command", [["flush"], ["import", OTHER_SESSION, "--close"]], ids=["flush", "import"])
@pytest.mark.parametrize(
    ("damage", "loss"), [(wipe_header, LOSS), (wipe_batches, LOSS), (change_a_span, "spans dropped (damaged on disk)")]
)
def test_the_loss_is_told_and_its_remedy_works(sink, monkeypatch, command, damage, loss):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)
    sink.answer = lambda request: Reply(401)
    assert cli("import", SESSION, "--close").status == 1
    sink.script()
    write_outbox(state_folder(), damage((state_folder() / "outbox.db").read_bytes()))

    result = cli(*command)
    assert result.status == 1
    assert loss in result.err
    assert "otel-bridge import --again" in result.err
    assert cli(*command).status == 0

    status = cli("status").out
    assert loss in status
    assert "otel-bridge import --again" in status

    sink.spans.clear()
    assert cli("import", SESSION, "--close", "--again").status == 0
    assert sorted(span.id for span in sink.spans) == sorted(span.id for span in convert(SESSION))


@planned_damage
def test_what_a_command_delivers_after_the_damage_is_not_set_against_the_old_counts(sink):
    outbox, _ = outbox_for(sink.url)
    with closing(outbox):
        outbox.add(encoded(range(500)))
        outbox.remove(outbox.next_batches(2**20))
    write_outbox(state_folder(), wipe_batches((state_folder() / "outbox.db").read_bytes()))
    result = cli("import", SESSION, "--close", "--endpoint", sink.url)
    assert LOSS in result.err
    assert f"Delivered {len(convert(SESSION))} spans" in result.err
