"""This module lays out one round as the rows of the page's waterfall."""

import json
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import NamedTuple

from otel_bridge.model.intervals import Interval
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import to_datetime
from otel_bridge.views.glyphs import UNICODE
from otel_bridge.views.show.captions import Caption, captions_of
from otel_bridge.views.show.heading import heading_of
from otel_bridge.views.traces import Trace

_MAX_DEPTH = 16  # Deeper spans are drawn at this depth, so that their names keep some room.
_MOST_UNFOLDED_SPANS = 60  # In a longer round, subagents start folded.
_DOT = f" {UNICODE.dot} "


class Bar(NamedTuple):
    """This is where a span lies in its round, in percent."""

    left: float
    width: float


class Row(NamedTuple):
    """A row is one span. The rows are a flat list, so that no depth of a tree can overflow the stack."""

    anchor: str
    kind: str
    caption: Caption
    bar: Bar | None
    details: list[tuple[str, str]]
    depth: int
    next_depth: int  # This is the depth of the row that follows, or 0 after the last one.
    is_folded: bool


class Round(NamedTuple):
    """This is one waterfall with its heading."""

    title: str
    prompt: str
    remarks: list[str]
    rows: list[Row]


def anchor_of(trace_id: bytes, span_id: bytes) -> str:
    """Return the name by which a link finds a span on the page."""
    return f"{trace_id.hex()}-{span_id.hex()}"


def lay_out_round(trace: Trace, zone: tzinfo | None, now_ns: int) -> Round:
    """Return the waterfall of a trace. Work that is still running lasts until `now_ns`."""
    work = trace.without_remainders()
    captions = captions_of(work, now_ns)
    heading = heading_of(trace, captions, zone)
    axis = _axis(list(captions.values()))

    tree_rows = list(work.walk())
    depths = [min(tree_row.depth, _MAX_DEPTH) for tree_row in tree_rows] + [0]
    rows = []
    for index, tree_row in enumerate(tree_rows):
        span = tree_row.span
        caption = captions[span.span_id]
        row = Row(
            anchor=anchor_of(span.trace_id, span.span_id),
            kind=span.kind,
            caption=caption,
            bar=_bar(caption.interval, axis) if caption.interval else None,
            details=list(_details(span, zone)),
            depth=depths[index],
            next_depth=depths[index + 1],
            is_folded=span.kind == Kind.AGENT and not span.is_root and len(tree_rows) > _MOST_UNFOLDED_SPANS,
        )
        rows.append(row)

    title = list(heading.place)
    if rows:
        figures = rows[0].caption.texts()
        title += filter(None, (figures.time, figures.waited and f"waited {figures.waited}", figures.cost))
    remarks = [_DOT.join(heading.counts), *heading.notes, *heading.remainders]
    return Round(_DOT.join(title), heading.prompt, remarks, rows)


def _axis(captions: Sequence[Caption]) -> Interval:
    intervals = [caption.interval for caption in captions if caption.interval]
    start_ns = min((start_ns for start_ns, _ in intervals), default=0)
    end_ns = max((end_ns for _, end_ns in intervals), default=0)
    return start_ns, end_ns


def _bar(interval: Interval, axis: Interval) -> Bar:
    percent_per_ns = 100 / max(axis[1] - axis[0], 1)
    start_ns, end_ns = interval
    return Bar(round((start_ns - axis[0]) * percent_per_ns, 2), round((end_ns - start_ns) * percent_per_ns, 2))


def _details(span: Span, zone: tzinfo | None) -> Iterator[tuple[str, str]]:
    yield "name", span.name
    yield "span id", span.span_id.hex()
    if span.timed:
        yield "start", _moment(span.start_ns, zone)
    if span.error:
        yield "error", span.error
    for name, value in sorted(span.attributes.items()):
        yield name, value if isinstance(value, str) else _as_json(value)
    for event in span.events:
        yield f"event {event.name}", f"{_moment(event.time_ns, zone)} {_as_json(event.attributes)}"
    for link in span.links:
        yield f"link {link.reason}", f"trace {link.trace_id.hex()} span {link.span_id.hex()}"


def _moment(time_ns: int, zone: tzinfo | None) -> str:
    return to_datetime(time_ns).astimezone(zone).isoformat(" ", "milliseconds")


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
