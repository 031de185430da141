"""A round stays whole, and one trace, when its transcript comes late, moves or is replaced."""

import json
from collections import Counter

import pytest

from otel_bridge.worker.status import WorkerStatus
from tests.support.gateway import GatewayWriter
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named
from tests.support.transcripts import Writer

DAY = 86_400
ROUND = {"round": 1, "model": 2, "tool": 1}
ROUND_FROM_HOOKS = {"round": 1, "tool": 1}


def rounds(spans):
    """Return how many spans of each kind there are in each round, in their order."""
    assert_sound(spans)
    roots = named(spans, "invoke_agent claude-code")
    assert [root["otel_bridge.turn"] for root in roots] == list(range(1, len(roots) + 1))
    return [Counter(span.kind for span in spans if span.trace == root.trace) for root in roots]


def timed_session(worker, folder, make=Writer, **extra):
    """Begin a session whose hook events have the times of its rows, and the `extra` fields."""
    writer = make(folder, fire=lambda payload: worker.hook(payload | extra, int((writer.now + 0.25) * 1e9)))
    return writer


def test_transcript_that_is_deleted_and_outgrows_its_old_size_while_no_worker_runs(worker, sink):
    session = worker.session().round()
    worker.deliver()
    worker.stop()
    session.path.unlink()
    session.round().round()
    worker.deliver()
    assert rounds(sink.spans) == [ROUND] * 3
    assert WorkerStatus.read(worker.state).damaged_rows == 0


@pytest.mark.parametrize("restarts", [False, True])
def test_each_resume_has_a_copy_in_a_new_folder(worker, sink, tmp_path, restarts):
    session = timed_session(worker, tmp_path)
    for number in range(3):
        session.round()
        worker.deliver()
        if restarts:
            worker.stop()
        rows = map(json.loads, session.path.read_text().splitlines())
        session.path.unlink()
        session.path = tmp_path / str(number) / session.path.name
        session.path.parent.mkdir()
        session.path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
    assert rounds(sink.spans) == [ROUND] * 3
    assert WorkerStatus.read(worker.state).damaged_rows == 0


@pytest.mark.parametrize("restarts", [False, True])
def test_round_that_only_the_next_copy_has_joins_its_trace_from_hooks(worker, sink, tmp_path, restarts):
    session = timed_session(worker, tmp_path).round()
    worker.deliver()
    watched = session.path
    session.path = tmp_path / "unseen.jsonl"
    session.path.write_bytes(watched.read_bytes())
    session.round()
    session.path.rename(tmp_path / "stored")
    worker.deliver(2 * DAY)
    assert rounds(sink.spans) == [ROUND, ROUND_FROM_HOOKS]
    if restarts:
        worker.stop()

    (tmp_path / "stored").rename(session.path)
    session.round()
    worker.deliver(2 * DAY)
    assert rounds(sink.spans) == [ROUND] * 3


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("make", [Writer, GatewayWriter])
def test_worker_goes_back_to_a_transcript_that_appears_late(worker, sink, tmp_path, make, restarts):
    late = tmp_path / "late.jsonl"
    session = timed_session(worker, tmp_path / "elsewhere", make, transcript_path=str(late)).round()
    worker.step(6)
    session.prompt()
    session.call()
    worker.deliver(1)
    late.symlink_to(session.path)
    worker.step()
    session.stop()
    worker.step(6)
    if restarts:
        worker.stop()
    session.round()
    worker.deliver(6)
    assert rounds(sink.spans) == [ROUND] * 3

    count = len(sink.spans)
    assert cli("import", session.path).status == 0
    assert len(sink.spans) == count


def test_rounds_without_prompt_ids_stay_as_the_hooks_told_them(worker, sink, tmp_path):
    late = tmp_path / "late.jsonl"
    session = timed_session(worker, tmp_path / "elsewhere", transcript_path=str(late), prompt_id=None).round()
    worker.step(6)
    worker.deliver(6)
    late.symlink_to(session.path)
    session.round()
    worker.deliver(6)
    assert rounds(sink.spans) == [ROUND_FROM_HOOKS, ROUND]


@pytest.mark.parametrize("case", ["sequential_tools", "multi_turn"])
def test_import_of_a_hook_log_and_then_of_its_transcript(sink, case):
    folder = RECORDINGS / "claude-code" / case
    for path in (folder / "hooks.jsonl", folder / "projects"):
        assert cli("import", path, "--endpoint", sink.url).status == 0
    assert rounds(sink.spans) == rounds(convert(folder / "projects"))
