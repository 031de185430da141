"""Measures a stream of text chunks in constant memory: its size, its rate, the gaps in it and its stalls."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from otel_bridge.model import names
from otel_bridge.model.intervals import Interval, covered
from otel_bridge.model.limits import DEFAULT_STALL_MS
from otel_bridge.model.span import Attributes, Span, SpanEvent
from otel_bridge.model.times import MILLISECOND, SECOND

CHARACTERS_PER_TOKEN = 4  # This is the usual rule of thumb for English.
# Gaps that agree in this many leading bits share a bucket, so a percentile is off by less than 1 %.
_SIGNIFICANT_BITS = 8
_MAX_STALL_EVENTS = 100  # The SDK keeps 128 events on a span. Later stalls are only counted.
_PERCENTILES = {names.GAP_P50_MS: 50, names.GAP_P95_MS: 95, names.GAP_P99_MS: 99}


def milliseconds(nanoseconds: float) -> float:
    """Convert a duration for an attribute, to the nearest microsecond."""
    return round(nanoseconds / MILLISECOND, 3)


def estimate_tokens(characters: int) -> int:
    return ceil(characters / CHARACTERS_PER_TOKEN)


def describe_pipeline(
    run: Span, executing: Sequence[Interval], streaming: Sequence[Interval], waiting: Sequence[Interval] = ()
) -> None:
    """Split a run's time into waiting for a person, executing tools, streaming text and deciding.

    A moment that belongs to several of these counts for the first.
    """
    waiting_ns = covered(waiting, run.start_ns, run.end_ns)
    blocked_ns = covered([*waiting, *executing], run.start_ns, run.end_ns)
    busy_ns = covered([*waiting, *executing, *streaming], run.start_ns, run.end_ns)
    if waiting_ns:
        run.attributes[names.WAITING_MS] = milliseconds(waiting_ns)
    run.attributes[names.EXECUTING_MS] = milliseconds(blocked_ns - waiting_ns)
    run.attributes[names.STREAMING_MS] = milliseconds(busy_ns - blocked_ns)
    run.attributes[names.DECIDING_MS] = milliseconds(run.duration_ns - busy_ns)


@dataclass(slots=True)
class _GapBucket:
    """Counts gaps of nearly the same length."""

    count: int = 0
    total_ns: int = 0


class StreamMeter:
    """Measures the chunks of one message, or of several messages that were merged into it.

    A gap is the time between two chunks of one message. A stall is a gap that is longer than `stall_ms`.
    """

    __slots__ = (
        "_buckets",
        "_characters_after_gaps",
        "_earliest_stalls",
        "_stall_count",
        "_stall_threshold_ns",
        "_total_gap_ns",
        "_total_stall_ns",
        "characters",
        "chunks",
        "first_ns",
        "last_ns",
    )

    def __init__(self, stall_ms: float = DEFAULT_STALL_MS) -> None:
        self.characters = 0
        self.chunks = 0
        # Both times are 0 until a chunk with a time has come.
        self.first_ns = 0
        self.last_ns = 0
        self._characters_after_gaps = 0  # The first chunk is left out of the rate, since it took an unknown time.
        self._total_gap_ns = 0
        self._buckets: dict[int, _GapBucket] = {}  # The key is the shortest gap that the bucket can hold.
        self._stall_threshold_ns = stall_ms * MILLISECOND
        self._stall_count = 0
        self._total_stall_ns = 0
        self._earliest_stalls: list[Interval] = []

    def add(self, characters: int, time_ns: int | None) -> None:
        """Take the next chunk. A chunk without a time is only counted."""
        self.characters += characters
        self.chunks += 1
        if not time_ns:
            return
        previous_ns = self.last_ns
        if not previous_ns:
            self.first_ns = time_ns
            self.last_ns = time_ns
            return
        gap_ns = time_ns - previous_ns
        if gap_ns > 0:
            self.last_ns = time_ns
        else:
            gap_ns = 0
        self._characters_after_gaps += characters
        self._total_gap_ns += gap_ns

        extra_bits = gap_ns.bit_length() - _SIGNIFICANT_BITS
        rounded_ns = (gap_ns >> extra_bits) << extra_bits if extra_bits > 0 else gap_ns
        bucket = self._buckets.get(rounded_ns)
        if bucket is None:
            self._buckets[rounded_ns] = _GapBucket(1, gap_ns)
        else:
            bucket.count += 1
            bucket.total_ns += gap_ns

        if gap_ns > self._stall_threshold_ns:
            self._stall_count += 1
            self._total_stall_ns += gap_ns
            if len(self._earliest_stalls) < _MAX_STALL_EVENTS:
                self._earliest_stalls.append((previous_ns, time_ns))

    def merge(self, other: "StreamMeter") -> None:
        """Add the measurements of another message. The time between the two messages is no gap."""
        self.characters += other.characters
        self.chunks += other.chunks
        if other.first_ns and (not self.first_ns or other.first_ns < self.first_ns):
            self.first_ns = other.first_ns
        self.last_ns = max(self.last_ns, other.last_ns)
        self._characters_after_gaps += other._characters_after_gaps
        self._total_gap_ns += other._total_gap_ns
        for rounded_ns, other_bucket in other._buckets.items():
            bucket = self._buckets.setdefault(rounded_ns, _GapBucket())
            bucket.count += other_bucket.count
            bucket.total_ns += other_bucket.total_ns
        self._stall_count += other._stall_count
        self._total_stall_ns += other._total_stall_ns
        room = _MAX_STALL_EVENTS - len(self._earliest_stalls)
        self._earliest_stalls += other._earliest_stalls[:room]

    def describe(self, attributes: Attributes, output_tokens: int | None = None, *, timed: bool = True) -> None:
        """Add the measurements to a span's attributes, or only the counts if `timed` is false.

        Give `output_tokens` only if they were stated for exactly this text. Otherwise the token rate is estimated.
        """
        if not self.chunks:
            return
        attributes[names.CHARACTERS] = self.characters
        attributes[names.CHUNKS] = self.chunks
        if timed and self._buckets:
            self._add_gaps(attributes)
            self._add_rates(attributes, output_tokens)

    def stall_events(self) -> list[SpanEvent]:
        """Return a span event for each of the earliest stalls."""
        return [
            SpanEvent(names.STALL_EVENT, start_ns, {names.STALL_MS: milliseconds(end_ns - start_ns)})
            for start_ns, end_ns in self._earliest_stalls
        ]

    def _add_gaps(self, attributes: Attributes) -> None:
        buckets = [self._buckets[rounded_ns] for rounded_ns in sorted(self._buckets)]
        gap_count = sum(bucket.count for bucket in buckets)
        attributes[names.GAPS] = gap_count
        attributes[names.STREAM_MS] = milliseconds(self._total_gap_ns)
        attributes[names.GAP_MEAN_MS] = milliseconds(self._total_gap_ns / gap_count)
        for name, percent in _PERCENTILES.items():
            nearest_rank = ceil(percent * gap_count / 100)
            attributes[name] = milliseconds(_gap_at_rank(buckets, nearest_rank))
        attributes[names.STALLS] = self._stall_count
        attributes[names.STALL_TOTAL_MS] = milliseconds(self._total_stall_ns)

    def _add_rates(self, attributes: Attributes, output_tokens: int | None) -> None:
        # Chunks that arrived in one burst say nothing about the pace at which they were made.
        if self._total_gap_ns < MILLISECOND or not self.characters:
            return
        characters_per_second = self._characters_after_gaps * SECOND / self._total_gap_ns
        tokens_per_character = output_tokens / self.characters if output_tokens else 1 / CHARACTERS_PER_TOKEN
        attributes[names.CHARACTERS_PER_SECOND] = round(characters_per_second, 2)
        attributes[names.TOKENS_PER_SECOND] = round(characters_per_second * tokens_per_character, 2)
        if not output_tokens:
            attributes[names.TOKENS_ARE_ESTIMATED] = True


def _gap_at_rank(sorted_buckets: list[_GapBucket], rank: int) -> float:
    """Return the length of the gap at a rank, counted from 1. The mean of a bucket stands for each gap in it."""
    seen = 0
    for bucket in sorted_buckets:
        seen += bucket.count
        if seen >= rank:
            break
    return bucket.total_ns / bucket.count
