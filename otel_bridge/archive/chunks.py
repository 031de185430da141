"""A chunk holds some spans of one trace, in the archive's own format: MessagePack, compressed with Zstandard."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
import pyzstd

from otel_bridge.model import names
from otel_bridge.model.rounds import summarise_trace
from otel_bridge.model.span import Link, ResourceAttributes, Span, SpanEvent, as_resource, roots_among

# Level 1 saves a twentieth of the space and takes twice as long. The checksum makes damage an error, not a wrong span.
_COMPRESSION: dict[int, int] = {pyzstd.CParameter.compressionLevel: -1, pyzstd.CParameter.checksumFlag: 1}
_LARGEST_INTEGER = 2**63 - 1
_NO_TEXT: tuple[object, str, str] = ("", "", "")

# This has the values of a RoundSummary, as the index takes them. A plain tuple is the quickest to pickle.
RoundRow = tuple[object, ...]


class Chunk(msgspec.Struct, frozen=True, gc=False):
    """Holds encoded spans of one trace, and what the archive must know without decoding them."""

    trace_id: bytes
    session: str
    end_ns: int
    spans: bytes
    texts: bytes  # This has the summary, the error message and the directory of each span, if any span has one.
    root_ids: tuple[bytes, ...]
    rounds: Sequence[RoundRow] = ()  # If it has these, they hold for as long as it is all of its trace.


class JobChunks(NamedTuple):
    """Holds all that one job has read."""

    finished: list[Chunk]
    tail: list[Chunk]  # These are finished too, but came after the checkpoint.
    provisional: list[Chunk]  # These spans show open work, and may still change.
    checkpoint: bytes  # A later reading can go on from here. It is empty if the job has given none.
    is_open: bool


class _StoredSpan(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """This is a span on users' disks. Add a field only at the end, and with a default."""

    span_id: bytes
    parent_id: bytes
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    service: str
    events: Sequence[tuple[str, int, dict[str, Any]]] = ()
    links: Sequence[tuple[bytes, bytes, str]] = ()


class _StoredChunk(msgspec.Struct, array_like=True, gc=False):
    """These spans share their trace and their resource."""

    resource: dict[str, Any]
    spans: list[_StoredSpan]


class _PerThread(threading.local):
    """Each thread keeps a compressor, which is slow to make.

    Threads do not share one, because a fork while another thread compresses would leave it locked in the child.
    """

    def __init__(self) -> None:
        self.compressor = pyzstd.ZstdCompressor(_COMPRESSION)


_per_thread = _PerThread()
_ENCODER = msgspec.msgpack.Encoder()
_CHUNK_DECODER = msgspec.msgpack.Decoder(_StoredChunk)
_TEXTS_DECODER = msgspec.msgpack.Decoder(list[tuple[str, str, str]])


def encode_chunks(
    spans: Iterable[Span], configured: ResourceAttributes = (), *, summarise: bool = False
) -> list[Chunk]:
    """Return one chunk for each trace and resource. `configured` resource attributes win over the spans' own.

    The spans must have passed a policy of the level `summary` or below.
    """
    groups: dict[tuple[bytes, ResourceAttributes], list[Span]] = defaultdict(list)
    for span in spans:
        groups[span.trace_id, span.resource].append(span)

    compressor = _per_thread.compressor
    chunks = []
    for (trace_id, own), members in groups.items():
        packed_spans, packed_texts = _pack(dict(own + configured), members)
        body = compressor.compress(packed_spans, compressor.FLUSH_FRAME)
        chunk = Chunk(
            trace_id=trace_id,
            session=members[-1].session,
            end_ns=storable_time(max([span.end_ns for span in members])),
            spans=body,
            texts=compressor.compress(packed_texts, compressor.FLUSH_FRAME) if packed_texts else b"",
            root_ids=tuple([span.span_id for span in roots_among(members)]),
            rounds=round_rows(members, [body]) if summarise else (),
        )
        chunks.append(chunk)
    return chunks


def decode_chunk(trace_id: bytes, spans: bytes, texts: bytes | None) -> list[Span]:
    """Return the spans as the policy gave them out, or as one of the level `none` would if `texts` is None."""
    chunk = _CHUNK_DECODER.decode(pyzstd.decompress(spans))
    resource = as_resource(chunk.resource)
    decoded = []
    for stored in chunk.spans:
        span = Span(
            trace_id,
            stored.span_id,
            stored.parent_id,
            stored.name,
            stored.start_ns,
            stored.end_ns,
            stored.attributes,
            stored.service,
            resource=resource,
        )
        if stored.events:
            span.events = [SpanEvent(*event) for event in stored.events]
        if stored.links:
            span.links = [Link(*link) for link in stored.links]
        decoded.append(span)

    if texts:
        decoded_texts = _TEXTS_DECODER.decode(pyzstd.decompress(texts))
        for span, (summary, error, directory) in zip(decoded, decoded_texts, strict=True):
            span.error = error
            span.directory = directory
            if summary:
                span.attributes[names.SUMMARY] = summary
    return decoded


def round_rows(spans: Sequence[Span], bodies: Iterable[bytes]) -> list[RoundRow]:
    """Return the rows of the index for a trace, from its spans and the encoded spans of all its chunks."""
    rows: list[RoundRow] = []
    for summary in summarise_trace(spans, revision=1 + crc32(b"".join(bodies))):
        times = (summary.start_ns, summary.end_ns, summary.last_ns, summary.waiting_ns)
        if min(times) < 0 or max(times) >= _LARGEST_INTEGER:
            start_ns, end_ns, last_ns, waiting_ns = map(storable_time, times)
            summary = summary._replace(start_ns=start_ns, end_ns=end_ns, last_ns=last_ns, waiting_ns=waiting_ns)
        rows.append(tuple(summary))
    return rows


def storable_time(time_ns: int) -> int:
    """Bring a time from a damaged log into the range of SQLite's integers."""
    return max(0, min(time_ns, _LARGEST_INTEGER - 1))


def _pack(resource: dict[str, Any], spans: list[Span]) -> tuple[bytes, bytes]:
    """Return the MessagePack of the spans without users' text, and that of the text if there is any."""
    stored = []
    texts = [_NO_TEXT] * len(spans)
    for index, span in enumerate(spans):
        attributes = span.attributes
        if names.SUMMARY in attributes or span.error or span.directory:
            attributes = attributes.copy()
            texts[index] = (attributes.pop(names.SUMMARY, ""), span.error, span.directory)
        stored.append(
            _StoredSpan(
                span.span_id,
                span.parent_id,
                span.name,
                span.start_ns,
                span.end_ns,
                attributes,
                span.service,
                span.events,
                span.links,
            )
        )

    chunk = _StoredChunk(resource, stored)
    try:
        packed = _ENCODER.encode(chunk)
    except OverflowError:
        packed = _ENCODER.encode(_clamped(msgspec.to_builtins(chunk, builtin_types=[bytes])))
    return packed, _ENCODER.encode(texts) if texts.count(_NO_TEXT) < len(texts) else b""


def _clamped(value: Any) -> Any:
    """Return a copy in which every integer fits into 64 bits. Only a damaged log has larger ones."""
    if isinstance(value, dict):
        return {key: _clamped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_clamped(item) for item in value]
    if type(value) is int:
        return max(-_LARGEST_INTEGER, min(value, _LARGEST_INTEGER))
    return value
