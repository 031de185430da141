"""Spans are encoded as OTLP protobuf here.

The encoder is written by hand, because nearly every attribute repeats from span to span and its bytes can then be
reused. benchmarks/encoding.py measures it against the generated classes, and a test holds its result equal to that of
the SDK's encoder. The field numbers are those of opentelemetry-proto's trace.proto and common.proto.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from struct import Struct
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from otel_bridge import __version__
from otel_bridge.delivery.otlp import (
    MAX_INT64,
    SCOPE_NAME,
    STATUS_CODE_ERROR,
    Resources,
    clamp_time,
    fits_int64,
    otlp_kind,
)
from otel_bridge.delivery.wire import FIXED_64, VARINT, field, tag, varint
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Link, ResourceAttributes, Span, SpanEvent

if TYPE_CHECKING:
    from otel_bridge.delivery.parcels import Parcel

_Key = TypeVar("_Key")
_Cached = TypeVar("_Cached")

_REQUEST_RESOURCE_SPANS = tag(1)
_RESOURCE = tag(1)
_RESOURCE_ATTRIBUTE = tag(1)
_RESOURCE_SCOPE_SPANS = tag(2)
_SCOPE = tag(1)
_SCOPE_NAME = tag(1)
_SCOPE_VERSION = tag(2)
_SCOPE_SPAN = tag(2)
_SCHEMA_URL = tag(3)

# Ids have a fixed length, which is therefore joined to their tags. A link has the same two ids as a span.
_TRACE_ID = tag(1) + varint(16)
_SPAN_ID = tag(2) + varint(8)
_SPAN_PARENT_ID = tag(4) + varint(8)
_SPAN_NAME = tag(5)
_SPAN_KIND = tag(6, VARINT)
_SPAN_START = tag(7, FIXED_64)
_SPAN_END = tag(8, FIXED_64)
_SPAN_ATTRIBUTE = tag(9)
_SPAN_EVENT = tag(11)
_SPAN_LINK = tag(13)
_SPAN_STATUS = tag(15)

_EVENT_TIME = tag(1, FIXED_64)
_EVENT_NAME = tag(2)
_EVENT_ATTRIBUTE = tag(3)
_LINK_ATTRIBUTE = tag(4)
_STATUS_MESSAGE = tag(2)
_STATUS_CODE = tag(3, VARINT)

_KEY = tag(1)
_VALUE = tag(2)
_STRING_VALUE = tag(1)
_BOOL_VALUE = tag(2, VARINT)
_INT_VALUE = tag(3, VARINT)
_DOUBLE_VALUE = tag(4, FIXED_64)
_ARRAY_VALUE = tag(5)
_ARRAY_ITEM = tag(1)

_pack_kind_and_times = Struct("<cBcQcQ").pack
_pack_time = Struct("<Q").pack
_pack_double = Struct("<d").pack

# A full cache takes a few megabytes. Longer values are content, which does not repeat.
_MAX_CACHE_ENTRIES = 8192
_MAX_CACHED_BYTES = 200
_NEVER_REPEATED = frozenset({names.TOOL_CALL_ID, names.RESPONSE_ID})


class EncodedScope(NamedTuple):
    """These are the fields that come before spans in a request: those of the resource, and those of the scope."""

    resource: bytes
    scope: bytes


class EncodedSpan(msgspec.Struct, frozen=True, gc=False):
    """This is a span as the outbox takes it. `data` is a whole field of a ScopeSpans message."""

    span_id: bytes
    scope: EncodedScope
    data: bytes


class _ValueEncoder(dict[object, bytes]):
    """This maps each value of one attribute to the attribute's bytes. It is a dict, so that a hit runs no Python code.

    It keeps whole attributes only for text, since True, 1 and 1.0 are one key to a dict. For numbers and ids it keeps
    the prefix, which is all that comes before the value and depends only on the type and the length.
    """

    __slots__ = ("_name", "_on_growth", "_prefixes", "_tag")

    def __init__(self, field_tag: bytes, name: str, on_growth: Callable[[], None]) -> None:
        self._tag = field_tag
        self._name = name
        self._on_growth = on_growth
        self._prefixes: dict[type, dict[int, bytes]] = {int: {}, bool: {}, float: {}, str: {}}

    def __missing__(self, value: Any) -> bytes:
        kind = type(value)
        if (kind is int and 0 <= value <= MAX_INT64) or kind is bool:
            data = varint(value)
        elif kind is float:
            data = _pack_double(value)
        elif kind is str and self._name in _NEVER_REPEATED and len(value) <= _MAX_CACHED_BYTES:
            data = value.encode("utf-8", "replace")
        else:
            encoded = _attribute(self._tag, self._name, value)
            if len(encoded) <= _MAX_CACHED_BYTES and _is_text(value):
                self[value] = encoded
                self._on_growth()
            return encoded

        try:
            return self._prefixes[kind][len(data)] + data
        except KeyError:
            encoded = _attribute(self._tag, self._name, value)
            self._prefixes[kind][len(data)] = encoded.removesuffix(data)
            return encoded


class _AttributeEncoder(dict[str, _ValueEncoder]):
    """This maps each name to the encoder of its values. It starts again when they hold too much together."""

    __slots__ = ("_entries", "_tag")

    def __init__(self, field_tag: bytes) -> None:
        self._tag = field_tag
        self._entries = 0

    def encode(self, attributes: Attributes) -> bytes:
        try:
            return b"".join(map(dict.__getitem__, map(self.__getitem__, attributes), attributes.values()))
        except TypeError:  # A list cannot be a key.
            parts = []
            for name, value in attributes.items():
                hashable = tuple(value) if isinstance(value, list) else value
                parts.append(self[name][hashable])
            return b"".join(parts)

    def __missing__(self, name: str) -> _ValueEncoder:
        self._count_entry()
        encoder = _ValueEncoder(self._tag, name, self._count_entry)
        self[name] = encoder
        return encoder

    def _count_entry(self) -> None:
        self._entries += 1
        if self._entries > _MAX_CACHE_ENTRIES:
            self.clear()
            self._entries = 0


class Encoder:
    """An encoder turns spans into bytes. It gets faster as it sees the same names and values again."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._scopes: dict[str | tuple[str, ResourceAttributes], EncodedScope] = {}
        self._names: dict[str, bytes] = {}
        self._span_attributes = _AttributeEncoder(_SPAN_ATTRIBUTE)
        self._event_attributes = _AttributeEncoder(_EVENT_ATTRIBUTE)
        self._link_attributes = _AttributeEncoder(_LINK_ATTRIBUTE)

    def encode(self, span: Span) -> EncodedSpan:
        """Encode a span that has passed the content policy."""
        start_ns = span.start_ns
        end_ns = span.end_ns
        if not 0 <= start_ns <= end_ns <= MAX_INT64:
            start_ns = clamp_time(start_ns)
            end_ns = clamp_time(end_ns)

        parts = [
            _TRACE_ID,
            span.trace_id,
            _SPAN_ID,
            span.span_id,
            _SPAN_PARENT_ID if span.parent_id else b"",
            span.parent_id,
            self._names.get(span.name) or self._encode_name(span.name),
            _pack_kind_and_times(_SPAN_KIND, otlp_kind(span), _SPAN_START, start_ns, _SPAN_END, end_ns),
            self._span_attributes.encode(span.attributes),
        ]
        for event in span.events:
            parts.append(self._encode_event(event))
        for link in span.links:
            parts.append(self._encode_link(link))
        if names.ERROR_TYPE in span.attributes:
            parts.append(_error_status(span.error))

        key = (span.service, span.resource) if span.resource else span.service
        scope = self._scopes.get(key) or _cache(self._scopes, key, self._encode_scope(span))
        data = b"".join(parts)
        return EncodedSpan(span.span_id, scope, _SCOPE_SPAN + varint(len(data)) + data)

    def _encode_name(self, name: str) -> bytes:
        return _cache(self._names, name, field(_SPAN_NAME, name.encode()))

    def _encode_event(self, event: SpanEvent) -> bytes:
        time = _EVENT_TIME + _pack_time(clamp_time(event.time_ns))
        name = field(_EVENT_NAME, event.name.encode(errors="replace"))
        return field(_SPAN_EVENT, time + name + self._event_attributes.encode(event.attributes))

    def _encode_link(self, link: Link) -> bytes:
        target = _TRACE_ID + link.trace_id + _SPAN_ID + link.span_id
        return field(_SPAN_LINK, target + self._link_attributes[names.LINK_REASON][link.reason])

    def _encode_scope(self, span: Span) -> EncodedScope:
        attributes = self._resources.of(span.service, span.resource)
        resource = b"".join(_attribute(_RESOURCE_ATTRIBUTE, name, value) for name, value in attributes.items())
        scope = field(_SCOPE_NAME, SCOPE_NAME.encode()) + field(_SCOPE_VERSION, __version__.encode())
        return EncodedScope(field(_RESOURCE, resource), field(_SCOPE, scope))


def request_body(pieces: Iterable["EncodedSpan | Parcel"]) -> bytes:
    """Return an ExportTraceServiceRequest with these spans. Two such requests that are joined are one too."""
    groups: dict[EncodedScope, list[bytes]] = defaultdict(list)
    for piece in pieces:
        groups[piece.scope].append(piece.data)

    # The spans are large, so their lengths are added up and they are copied only once.
    parts = []
    for (resource, scope), members in groups.items():
        size = sum(map(len, members))
        before_spans = resource + _RESOURCE_SCOPE_SPANS + varint(len(scope) + size) + scope
        parts += [_REQUEST_RESOURCE_SPANS, varint(len(before_spans) + size), before_spans, *members]
    return b"".join(parts)


def spans_in(body: bytes) -> list[EncodedSpan]:
    """Take any valid request apart. This is the inverse of `request_body`."""
    # The generated classes are slow to import, and most commands never take a request apart.
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    spans = []
    for resource_spans in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = field(_RESOURCE, resource_spans.resource.SerializeToString())
        resource += _schema_url(resource_spans.schema_url)
        for scope_spans in resource_spans.scope_spans:
            scope = field(_SCOPE, scope_spans.scope.SerializeToString())
            scope += _schema_url(scope_spans.schema_url)
            encoded_scope = EncodedScope(resource, scope)
            for span in scope_spans.spans:
                spans.append(EncodedSpan(span.span_id, encoded_scope, field(_SCOPE_SPAN, span.SerializeToString())))
    return spans


def _cache(cache: dict[_Key, _Cached], key: _Key, value: _Cached) -> _Cached:
    """Keep `value` and return it. A full cache starts again, and what repeats is soon back in it."""
    if len(cache) >= _MAX_CACHE_ENTRIES:
        cache.clear()
    cache[key] = value
    return value


def _is_text(value: object) -> bool:
    if type(value) is tuple:
        return all(type(item) is str for item in value)
    return isinstance(value, str)


def _schema_url(url: str) -> bytes:
    return field(_SCHEMA_URL, url.encode()) if url else b""


def _error_status(message: str) -> bytes:
    status = _STATUS_CODE + varint(STATUS_CODE_ERROR)
    if message:
        status = field(_STATUS_MESSAGE, message.encode()) + status
    return field(_SPAN_STATUS, status)


def _attribute(field_tag: bytes, name: str, value: object) -> bytes:
    return field(field_tag, field(_KEY, name.encode(errors="replace")) + field(_VALUE, _any_value(value)))


def _any_value(value: object) -> bytes:
    if isinstance(value, str):
        return field(_STRING_VALUE, value.encode(errors="replace"))
    if isinstance(value, bool):
        return _BOOL_VALUE + varint(value)
    if isinstance(value, int) and fits_int64(value):
        return _INT_VALUE + varint(value % 2**64)  # A negative number is sent as its two's complement.
    if isinstance(value, float):
        return _DOUBLE_VALUE + _pack_double(value)
    if isinstance(value, list | tuple):
        return field(_ARRAY_VALUE, b"".join([field(_ARRAY_ITEM, _any_value(item)) for item in value]))
    return _any_value(str(value))
