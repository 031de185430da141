"""A parcel holds several encoded spans as one piece, so that the writer of the outbox need not handle each of them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

import msgspec

from otel_bridge.delivery.protobuf import EncodedScope, EncodedSpan

SPAN_ID_BYTES = 8
# This is a quarter of a batch of the outbox, so that whole parcels fill one well.
_PARCEL_BYTES = 128 * 1024


class Parcel(msgspec.Struct, frozen=True, gc=False):
    """Holds the joined ids and the joined data of spans that have the same scope."""

    scope: EncodedScope
    span_ids: bytes
    data: bytes
    sizes: list[int]  # This has the length of each span's data.

    def spans(self) -> Iterator[EncodedSpan]:
        """Yield the spans that were packed."""
        start = 0
        for index, size in enumerate(self.sizes):
            span_id = self.span_ids[index * SPAN_ID_BYTES : (index + 1) * SPAN_ID_BYTES]
            yield EncodedSpan(span_id, self.scope, self.data[start : start + size])
            start += size


_Piece = TypeVar("_Piece", EncodedSpan, Parcel)


def pack(spans: Iterable[EncodedSpan]) -> list[Parcel]:
    """Pack spans into parcels, in their order."""
    parcels = []
    for scope, of_scope in groupby(spans, attrgetter("scope")):
        for members in cut(list(of_scope), _PARCEL_BYTES):
            span_ids = b"".join([span.span_id for span in members])
            data = [span.data for span in members]
            parcels.append(Parcel(scope, span_ids, b"".join(data), list(map(len, data))))
    return parcels


def span_count(parcels: Iterable[Parcel]) -> int:
    """Return the number of spans in these parcels."""
    return sum(len(parcel.sizes) for parcel in parcels)


def cut(pieces: Sequence[_Piece], max_bytes: int) -> Iterator[Sequence[_Piece]]:
    """Yield runs of spans or of parcels that each have at most `max_bytes` of data. A larger piece stands alone."""
    start = 0
    size = 0
    for index, piece in enumerate(pieces):
        size += len(piece.data)
        if size > max_bytes and index > start:
            yield pieces[start:index]
            start = index
            size = len(piece.data)
    yield pieces[start:]
