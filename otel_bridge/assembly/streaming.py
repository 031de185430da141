"""Measures a stream of text chunks in constant memory: its size, its rate, the gaps in it and its stalls."""

from math import ceil

from otel_bridge.model import names
from otel_bridge.model.intervals import Interval, covered
from otel_bridge.model.limits import DEFAULT_STALL_MS
from otel_bridge.model.span import Attributes, Span, SpanEvent
from otel_bridge.model.times import MILLISECOND, SECOND

CHARACTERS_PER_TOKEN = 4  # the usual rule of thumb for English
# Gaps are counted in buckets that keep this many leading bits, so a percentile is off by less than 1 %.
_BITS = 8
_MOST_STALL_EVENTS = 100  # the SDK keeps 128 events on a span. Later stalls are still counted.
_PERCENTILES = ((names.GAP_P50_MS, 50), (names.GAP_P95_MS, 95), (names.GAP_P99_MS, 99))


def milliseconds(nanoseconds: float) -> float:
    return round(nanoseconds / MILLISECOND, 3)


def estimate_tokens(characters: int) -> int:
    return ceil(characters / CHARACTERS_PER_TOKEN)


def describe_pipeline(run: Span, executing: list[Interval], streaming: list[Interval]) -> None:
    """Shares out the run's time. A moment in which a tool runs and text arrives is the tool's."""
    executing_ns = covered(executing, run.start_ns, run.end_ns)
    busy_ns = covered(executing + streaming, run.start_ns, run.end_ns)
    run.attributes[names.EXECUTING_MS] = milliseconds(executing_ns)
    run.attributes[names.STREAMING_MS] = milliseconds(busy_ns - executing_ns)
    run.attributes[names.DECIDING_MS] = milliseconds(run.duration_ns - busy_ns)


class StreamMeter:
    """One meter for each message. `merge` adds it to that of a whole run, where the time between messages is no gap."""

    __slots__ = (
        "_buckets",
        "_gap_ns",
        "_stall_ns",
        "_stalled_ns",
        "_stalls",
        "_threshold_ns",
        "_timed_characters",
        "characters",
        "chunks",
        "first_ns",
        "last_ns",
    )

    def __init__(self, stall_ms: float = DEFAULT_STALL_MS) -> None:
        self.characters = 0
        self.chunks = 0
        self.first_ns = 0  # 0 until a chunk with a time has come
        self.last_ns = 0
        self._threshold_ns = stall_ms * MILLISECOND
        self._timed_characters = 0  # those that came after a gap. The first chunk took an unknown time to make.
        self._gap_ns = 0
        self._buckets: dict[int, list[int]] = {}  # how many gaps, and their sum
        self._stalls = 0
        self._stalled_ns = 0
        self._stall_ns: list[tuple[int, int]] = []  # start and length

    def add(self, characters: int, time_ns: int | None) -> None:
        """Take the next chunk. Without a time it is only counted."""
        self.characters += characters
        self.chunks += 1
        if not time_ns:
            return
        last_ns = self.last_ns
        if not last_ns:
            self.first_ns = self.last_ns = time_ns
            return
        gap = time_ns - last_ns
        if gap > 0:
            self.last_ns = time_ns
        else:
            gap = 0
        self._timed_characters += characters
        self._gap_ns += gap
        shift = gap.bit_length() - _BITS
        key = gap >> shift << shift if shift > 0 else gap
        if (bucket := self._buckets.get(key)) is None:
            self._buckets[key] = [1, gap]
        else:
            bucket[0] += 1
            bucket[1] += gap
        if gap > self._threshold_ns:
            self._stalls += 1
            self._stalled_ns += gap
            if len(self._stall_ns) < _MOST_STALL_EVENTS:
                self._stall_ns.append((last_ns, gap))

    def merge(self, other: "StreamMeter") -> None:
        self.characters += other.characters
        self.chunks += other.chunks
        self.first_ns = min(self.first_ns or other.first_ns, other.first_ns or self.first_ns)
        self.last_ns = max(self.last_ns, other.last_ns)
        self._timed_characters += other._timed_characters
        self._gap_ns += other._gap_ns
        for key, (count, total) in other._buckets.items():
            bucket = self._buckets.setdefault(key, [0, 0])
            bucket[0] += count
            bucket[1] += total
        self._stalls += other._stalls
        self._stalled_ns += other._stalled_ns
        self._stall_ns += other._stall_ns[: _MOST_STALL_EVENTS - len(self._stall_ns)]

    def describe(self, attributes: Attributes, output_tokens: int | None = None, *, timed: bool = True) -> None:
        """Give `output_tokens` only if they were stated for exactly this text. With `timed` false, only counts."""
        if not self.chunks:
            return
        attributes[names.CHARACTERS] = self.characters
        attributes[names.CHUNKS] = self.chunks
        if not (timed and self._buckets):
            return
        gaps = sum(count for count, _ in self._buckets.values())
        attributes[names.GAPS] = gaps
        attributes[names.STREAM_MS] = milliseconds(self._gap_ns)
        attributes[names.GAP_MEAN_MS] = milliseconds(self._gap_ns / gaps)
        self._describe_percentiles(attributes, gaps)
        attributes[names.STALLS] = self._stalls
        attributes[names.STALL_TOTAL_MS] = milliseconds(self._stalled_ns)
        # Chunks that arrived in one burst say nothing about the pace at which they were made.
        if self._gap_ns >= MILLISECOND and self.characters:
            rate = self._timed_characters * SECOND / self._gap_ns
            attributes[names.CHARACTERS_PER_SECOND] = round(rate, 2)
            tokens_per_character = output_tokens / self.characters if output_tokens else 1 / CHARACTERS_PER_TOKEN
            attributes[names.TOKENS_PER_SECOND] = round(rate * tokens_per_character, 2)
            if not output_tokens:
                attributes[names.TOKENS_ARE_ESTIMATED] = True

    def stall_events(self) -> list[SpanEvent]:
        return [
            SpanEvent(names.STALL_EVENT, start, {names.STALL_MS: milliseconds(gap)}) for start, gap in self._stall_ns
        ]

    def _describe_percentiles(self, attributes: Attributes, gaps: int) -> None:
        """By nearest rank. A bucket stands for the mean of its gaps."""
        buckets = iter(sorted(self._buckets.items()))
        seen = count = total = 0
        for name, percent in _PERCENTILES:
            while seen * 100 < percent * gaps:
                _, (count, total) = next(buckets)
                seen += count
            attributes[name] = milliseconds(total / count)
