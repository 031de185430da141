"""Spans as OTLP protobuf.

Written by hand because nearly every attribute repeats from span to span, and its bytes can then be reused: several
times faster than building messages. A test holds the result equal to the official encoder's.
"""

from collections.abc import Iterable
from struct import Struct
from typing import NamedTuple, TypeVar

from otel_bridge import __version__
from otel_bridge.delivery.otlp import SCOPE_NAME, Resources, clamp_time, fits_int64, otlp_kind
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Span

K = TypeVar("K")
V = TypeVar("V")

_KIND_AND_TIMES = Struct("<BBBQBQ").pack
_FIXED = Struct("<BQ").pack
_DOUBLE = Struct("<d").pack
_SMALL = [bytes([number]) for number in range(256)]
_CACHE_SIZE = 8192
_LONGEST_CACHED = 200
_NEVER_REPEATED = frozenset({names.TOOL_CALL_ID, names.RESPONSE_ID})


class Origin(NamedTuple):
    """The fields that precede spans in a request: the resource's, and the scope's."""

    resource: bytes
    scope: bytes


class EncodedSpan(NamedTuple):
    span_id: bytes
    origin: Origin
    data: bytes  # as a field of ScopeSpans


class _AttributeBytes(dict[tuple[str, object], bytes]):
    """The bytes of each (name, value). Keeps only text, since True, 1 and 1.0 are one key to a dict."""

    def __init__(self, tag: int) -> None:
        self._tag = tag
        self._heads: dict[tuple[str, int], bytes] = {}  # all that comes before a value, by its name and its shape

    def encode(self, attributes: Attributes) -> bytes:
        try:
            return b"".join(map(self.__getitem__, attributes.items()))
        except TypeError:  # a list is no key
            return b"".join([self[key, tuple(v) if isinstance(v, list) else v] for key, v in attributes.items()])

    def __missing__(self, item: tuple[str, object]) -> bytes:
        key, value = item
        if type(value) is int and 0 <= value < 2**63:
            data = _SMALL[value] if value < 128 else _varint(value)
            shape = key, len(data)
        elif type(value) is float:
            data = _DOUBLE(value)
            shape = (key, 0)
        elif type(value) is str and key in _NEVER_REPEATED:
            data = value.encode("utf-8", "replace")
            shape = key, -1 - len(data)
        else:
            encoded = _attribute(self._tag, key, value)
            is_text = isinstance(value, str) or (type(value) is tuple and all(type(each) is str for each in value))
            return _remember(self, item, encoded) if is_text and len(encoded) <= _LONGEST_CACHED else encoded
        try:
            return self._heads[shape] + data
        except KeyError:
            return _remember(self._heads, shape, _attribute(self._tag, key, value).removesuffix(data)) + data


class Encoder:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._origins: dict[str, Origin] = {}
        self._names: dict[str, bytes] = {}
        self._of_span, self._of_event, self._of_link = map(_AttributeBytes, (0x4A, 0x1A, 0x22))

    def encode(self, span: Span) -> EncodedSpan:
        """`span` must have passed the content policy."""
        attributes = span.attributes
        name = span.name
        start_ns = span.start_ns
        end_ns = span.end_ns
        if not 0 <= start_ns <= end_ns < 2**63:
            start_ns = clamp_time(start_ns)
            end_ns = clamp_time(end_ns)
        parts = [
            b"\x0a\x10",
            span.trace_id,
            b"\x12\x08",
            span.span_id,
            span.parent_id and b"\x22\x08",
            span.parent_id,
            self._names.get(name) or _remember(self._names, name, field(0x2A, name.encode())),
            _KIND_AND_TIMES(0x30, otlp_kind(span), 0x39, start_ns, 0x41, end_ns),
            self._of_span.encode(attributes),
        ]
        for event in span.events:
            head = _FIXED(0x09, clamp_time(event.time_ns)) + field(0x12, event.name.encode(errors="replace"))
            parts.append(field(0x5A, head + self._of_event.encode(event.attributes)))
        for trace_id, span_id, reason in span.links:
            target = field(0x0A, trace_id) + field(0x12, span_id)
            parts.append(field(0x6A, target + self._of_link[names.LINK_REASON, reason]))
        if names.ERROR_TYPE in attributes:
            parts.append(field(0x7A, (field(0x12, span.error.encode()) if span.error else b"") + b"\x18\x02"))
        origin = self._origins.get(span.service) or self._origin(span.service)
        data = b"".join(parts)
        return EncodedSpan(span.span_id, origin, b"\x12" + _varint(len(data)) + data)

    def _origin(self, service: str) -> Origin:
        scope = field(0x0A, SCOPE_NAME.encode()) + field(0x12, __version__.encode())
        resource = _attributes(0x0A, self._resources.of(service))
        return _remember(self._origins, service, Origin(field(0x0A, resource), field(0x0A, scope)))


def request_body(spans: Iterable[EncodedSpan]) -> bytes:
    """An ExportTraceServiceRequest. Two of them joined are one too."""
    groups: dict[Origin, list[bytes]] = {}
    for span in spans:
        groups.setdefault(span.origin, []).append(span.data)
    return b"".join(
        field(0x0A, origin.resource + field(0x12, b"".join([origin.scope, *data]))) for origin, data in groups.items()
    )


def spans_in(body: bytes) -> list[EncodedSpan]:
    """The inverse of `request_body`, for any valid request."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    found = []
    for by_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = field(0x0A, by_resource.resource.SerializeToString()) + _schema(by_resource.schema_url)
        for by_scope in by_resource.scope_spans:
            origin = Origin(resource, field(0x0A, by_scope.scope.SerializeToString()) + _schema(by_scope.schema_url))
            found += [EncodedSpan(s.span_id, origin, field(0x12, s.SerializeToString())) for s in by_scope.spans]
    return found


def field(tag: int, data: bytes) -> bytes:
    return _SMALL[tag] + _varint(len(data)) + data


def _remember(cache: dict[K, V], key: K, value: V) -> V:
    if len(cache) >= _CACHE_SIZE:
        cache.clear()
    cache[key] = value
    return value


def _schema(url: str) -> bytes:
    return field(0x1A, url.encode()) if url else b""


def _varint(number: int) -> bytes:
    if number < 16384:
        return _SMALL[number] if number < 128 else _SMALL[number & 127 | 128] + _SMALL[number >> 7]
    return _SMALL[number & 127 | 128] + _SMALL[number >> 7 & 127 | 128] + _varint(number >> 14)


def _attributes(tag: int, attributes: Attributes) -> bytes:
    return b"".join([_attribute(tag, key, value) for key, value in attributes.items()])


def _attribute(tag: int, key: str, value: object) -> bytes:
    return field(tag, field(0x0A, key.encode(errors="replace")) + field(0x12, _any_value(value)))


def _any_value(value: object) -> bytes:
    if isinstance(value, str):
        return field(0x0A, value.encode(errors="replace"))
    if isinstance(value, bool):
        return b"\x10" + _SMALL[value]
    if isinstance(value, int) and fits_int64(value):
        return b"\x18" + _varint(value & 0xFFFFFFFFFFFFFFFF)
    if isinstance(value, float):
        return b"\x21" + _DOUBLE(value)
    if isinstance(value, list | tuple):
        return field(0x2A, b"".join([field(0x0A, _any_value(item)) for item in value]))
    return _any_value(str(value))
