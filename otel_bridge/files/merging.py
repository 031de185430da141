"""This interleaves the records of several files by their times. Each file keeps its own order."""

import heapq
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

_END_OF_TIME = 2**63

# An item is a tuple that begins with its time. A plain tuple is the fastest.
Item = TypeVar("Item", bound=tuple[Any, ...])


class Stream(NamedTuple, Generic[Item]):
    """Holds the items of one file. Streams sort by the time of their next item."""

    time_ns: int  # `items` is not touched before this time, so only a few of thousands of files are open at once.
    rank: int  # The lowest goes first on a tie. No two streams have the same.
    items: Iterator[Item]
    pending: Item | None = None


def merged(streams: list[Stream[Item]]) -> Iterator[Item]:
    """Yield the items of all streams in the order of their times."""
    heapq.heapify(streams)
    while streams:
        _, rank, items, pending = heapq.heappop(streams)
        if not streams:
            until_ns = _END_OF_TIME
        elif streams[0].rank < rank:
            until_ns = streams[0].time_ns - 1
        else:
            until_ns = streams[0].time_ns

        if pending is not None:
            yield pending
        for item in items:
            if item[0] > until_ns:
                heapq.heappush(streams, Stream(item[0], rank, items, item))
                break
            yield item
