"""Interleaves the rows of a session's files, and its hook events, by their times. Each file keeps its own order."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import NamedTuple

from otel_bridge.model.findings import Location
from otel_bridge.model.times import SECOND, parse_time
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent
from otel_bridge.sources.claude_code.assembly.rows import IGNORED_TYPES, READ_TYPES, TranscriptRow, is_idle_attachment

# A hook can be stamped after the row that it sharpens, and must be known by the time that row is read.
_HOOK_LEAD = 2 * SECOND
_NEVER = 2**63

Item = tuple[int, TranscriptRow | HookEvent, Location, str | None]  # the last is the agent whose file it comes from


class Stream(NamedTuple):
    time_ns: int  # before which `items` is not touched, so that of thousands of files only a few are open at once
    rank: int  # the lowest goes first on a tie: a subagent's last row, before the result that it leads to
    items: Iterator[Item]
    pending: Item | None = None


def merged(streams: list[Stream]) -> Iterator[Item]:
    heapq.heapify(streams)
    while streams:
        _, rank, items, pending = heapq.heappop(streams)
        until_ns = streams[0].time_ns - (streams[0].rank < rank) if streams else _NEVER
        if pending is not None:
            yield pending
        for item in items:
            if item[0] > until_ns:
                heapq.heappush(streams, Stream(item[0], rank, items, item))
                break
            yield item


def row_items(
    rows: Iterable[tuple[TranscriptRow, int]], path: str, agent_id: str | None, zone: tzinfo | None
) -> Iterator[Item]:
    """Without the rows that change no span, which are more than half."""
    time_ns = 0
    for row, line in rows:
        kind = row.type
        if kind in IGNORED_TYPES or (kind == "attachment" and is_idle_attachment(row)):
            continue
        if kind in READ_TYPES and (parsed := parse_time(row.timestamp, zone)):
            row.time_ns = time_ns = parsed
        yield time_ns, row, Location(path, line), agent_id


def hook_items(events: Iterable[HookEvent], *, first: bool = False) -> Iterator[Item]:
    """With `first`, ahead of every row."""
    return ((0 if first else max(event.time_ns - _HOOK_LEAD, 0), event, event.location, None) for event in events)
