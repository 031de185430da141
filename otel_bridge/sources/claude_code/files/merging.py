"""The rows of a session's files and its hook events get the times by which `files.merging` interleaves them."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo

from otel_bridge.model.findings import Location
from otel_bridge.model.times import SECOND, parse_time
from otel_bridge.sources.claude_code.assembly.helpers import REPLAYING_HELPERS
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent
from otel_bridge.sources.claude_code.assembly.rows import IGNORED_TYPES, READ_TYPES, TranscriptRow, is_idle_attachment
from otel_bridge.sources.claude_code.files.replays import own_rows

# A hook can be stamped after the row whose times it corrects, and must be known by the time that row is read.
_HOOK_LEAD = 2 * SECOND

# An item is a time, a record, its location, and the agent whose file it comes from. A plain tuple is the fastest.
Item = tuple[int, TranscriptRow | HookEvent, Location, str | None]


def row_items(
    rows: Iterable[tuple[TranscriptRow, int]], path: str, agent_id: str | None, zone: tzinfo | None
) -> Iterator[Item]:
    """Yield the rows that can change a span, which are fewer than half. A row without a time gets the one before."""
    time_ns = 0
    delay_ns = 0
    if agent_id and agent_id.startswith(REPLAYING_HELPERS):
        rows = own_rows(iter(rows))
        delay_ns = 1  # Should a copy remain, the original goes first and keeps its span.
    for row, line in rows:
        kind = row.type
        if kind in IGNORED_TYPES or (kind == "attachment" and is_idle_attachment(row)):
            continue
        if kind in READ_TYPES and (parsed := parse_time(row.timestamp, zone)):
            time_ns = parsed + delay_ns
            row.time_ns = parsed
        yield time_ns, row, Location(path, line), agent_id


def hook_items(events: Iterable[HookEvent], *, first: bool = False) -> Iterator[Item]:
    """Yield hook events a little ahead of their times, or with `first` ahead of every row."""
    for event in events:
        time_ns = 0 if first else max(event.time_ns - _HOOK_LEAD, 0)
        yield time_ns, event, event.location, None
