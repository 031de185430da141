"""These helpers look into an archive without a view, which would bring it up to date."""

import sqlite3
from contextlib import closing

import pyzstd

from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.reading import ArchiveReader
from otel_bridge.model.filters import NO_FILTERS


def archived_spans(archive):
    with closing(ArchiveFile(archive.parent)) as file:
        reader = ArchiveReader(file)
        trace_ids = dict.fromkeys(summary.trace_id for summary in reader.rounds(NO_FILTERS))
        return [span for spans in reader.traces(list(trace_ids), with_text=True) for span in spans]


def texts_in(archive):
    with closing(sqlite3.connect(archive)) as connection:
        rows = connection.execute("SELECT spans, texts FROM chunks").fetchall()
    return b"".join(pyzstd.decompress(blob) for row in rows for blob in row if blob).decode(errors="replace")
