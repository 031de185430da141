"""Checks how events are read from the bytes of a response."""

import gzip
import json

from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.assembly import event_stream
from otel_bridge.sources.ag_ui.assembly.wire import WireReader
from tests.sources.ag_ui.making import (
    finished,
    sse,
    started,
    text,
)


@given(st.lists(st.integers(1, 40), min_size=1), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.booleans())
def test_bytes_give_the_same_events_however_they_are_cut(sizes, ending, is_compressed):
    events = [started(), *text((1, "naïve ☃"), (2, "data: }")), finished(3)]
    folded = json.dumps(events[-1], indent=1).replace("\n", "\ndata: ").encode()
    data = b"\xef\xbb\xbf" + sse(events[:2]) + b": ping\n\nevent: a\nid: 1\n" + sse(events[2:-1]) + b"data:" + folded
    data = data.replace(b"\n", ending)
    data = gzip.compress(data) if is_compressed else data
    reader = WireReader("gzip" if is_compressed else "")
    found = []
    while data:
        size = sizes[0]
        sizes = sizes[1:] + sizes[:1]
        found += reader.feed(data[:size])
        data = data[size:]
    found += reader.close()
    assert found == events
    assert reader.unreadable == 0


def test_a_damaged_or_endless_event_costs_only_itself(monkeypatch):
    monkeypatch.setattr(event_stream, "MAX_RECORD_BYTES", 1000)
    reader = WireReader()
    chunks = [b'data: {"a":\n\ndata: [DONE]\n\ndata: {"b":"', *[b"x" * 300] * 20, b'"}\n\n{"type":"RAW"}\n']
    assert [record for chunk in chunks for record in reader.feed(chunk)] == [{"type": "RAW"}]
    assert reader.unreadable == 2
