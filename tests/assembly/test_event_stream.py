"""The parser gives the same events, with the same lines, however a stream is cut."""

import pytest

from otel_bridge.assembly import event_stream
from otel_bridge.assembly.event_stream import EventStreamParser

STREAM = """\ufeffdata: {"n": "☃"}

: a comment
event: folded
data: {"n": [
data: {"inner": 2}
data: ]}

data: {"n": "torn
data:{"n": 4}
{"n": 5}
data: [DONE]

data: {"n":
data: 6}"""


def parse(data, size):
    parser = EventStreamParser()
    events = []
    for start in range(0, len(data), size):
        events += parser.feed(data[start : start + size])
    events += parser.close()
    return events


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_cut_gives_the_same_events(size, newline):
    events = parse(STREAM.replace("\n", newline).encode(), size)
    assert [(event.line, event.record) for event in events] == [
        (1, {"n": "☃"}),
        (5, {"n": [{"inner": 2}]}),
        (9, None),
        (10, {"n": 4}),
        (11, {"n": 5}),
        (14, {"n": 6}),
    ]


def test_an_event_is_given_without_waiting_for_the_blank_line():
    assert [event.record for event in EventStreamParser().feed(b'data: {"n": 1}\n')] == [{"n": 1}]


@pytest.mark.parametrize("size", [1, 30, 1000])
def test_an_event_over_the_limit_is_reported_once(monkeypatch, size):
    monkeypatch.setattr(event_stream, "MAX_RECORD_BYTES", 50)
    events = parse(b'data: {"n": "' + b"x" * 200 + b'"}\n\ndata: {"n": 2}\n', size)
    assert [(event.line, event.record, event.is_too_long) for event in events] == [
        (1, None, True),
        (3, {"n": 2}, False),
    ]
