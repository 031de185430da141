"""Jobs that are stored together give the archive that they would give one after another."""

from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from otel_bridge.archive.chunks import encode_chunks
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.jobs import JobRecord
from otel_bridge.archive.reading import ArchiveReader
from otel_bridge.archive.terms import Terms
from otel_bridge.archive.writing import ArchiveWriter, JobUpdate
from otel_bridge.model import names
from otel_bridge.model.filters import NO_FILTERS
from otel_bridge.model.span import Span

TRACES = st.lists(st.integers(1, 5), max_size=3, unique=True)
READINGS = st.lists(st.tuples(st.sampled_from("ABC"), st.sampled_from("xy"), TRACES, TRACES), max_size=5)


def rounds_of(session, traces, end_ns):
    attributes = {names.KIND: "round", names.SESSION_ID: session}
    spans = [Span(bytes([n]) * 16, bytes([n]) * 8, b"", "round", 1, end_ns, attributes, "agent") for n in traces]
    return encode_chunks(spans, summarise=True)


def update_of(job, session, traces, tail, end_ns):
    return JobUpdate(
        record=JobRecord(job, "/work", "how", 0),
        terms=Terms("/work", keeps_text=True, days=1, has_own_days=False),
        file_states={f"/{job}.jsonl": str(end_ns)},
        chunks=rounds_of(session, traces, end_ns),
        tail=rounds_of(session, tail, end_ns),
    )


def archive_after(folder, calls):
    with closing(ArchiveFile(folder)) as file:
        for updates in calls:
            ArchiveWriter(file).replace_jobs(updates)
        rounds = ArchiveReader(file).rounds(NO_FILTERS)
        with file.transaction(write=False) as connection:
            return rounds, [sorted(connection.execute(f"SELECT * FROM {name}")) for name in ("chunks", "jobs", "files")]


@settings(max_examples=40, deadline=None)
@given(READINGS)
def test_it_does_not_matter_which_jobs_are_stored_together(tmp_path_factory, readings):
    updates = [update_of(*reading, end_ns) for end_ns, reading in enumerate(readings, 2)]
    together = archive_after(tmp_path_factory.mktemp("together"), [updates])
    assert together == archive_after(tmp_path_factory.mktemp("apart"), [[update] for update in updates])


def test_a_fork_that_is_stored_with_its_original_does_not_take_its_round(tmp_path):
    updates = [update_of("A", "original", [1], [], 2), update_of("B", "fork", [1, 2], [], 3)]
    rounds, (chunks, _, _) = archive_after(tmp_path, [updates])
    assert [(summary.session, summary.end_ns) for summary in rounds] == [("original", 2), ("fork", 3)]
    assert len(chunks) == 2


def test_times_that_sqlite_cannot_hold_are_indexed_as_the_nearest_that_it_can(tmp_path):
    (summary,), _ = archive_after(tmp_path, [[update_of("A", "x", [1], [], 2**70)]])
    assert (summary.start_ns, summary.end_ns, summary.last_ns) == (1, 2**63 - 2, 2**63 - 2)
