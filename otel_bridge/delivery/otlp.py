"""What the protobuf and the JSON form of OTLP have in common."""

from collections.abc import Mapping

from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Kind, Span

SCOPE_NAME = "otel_bridge"
_INTERNAL = 1
_CLIENT = 3
_LARGEST = 2**63 - 1


class Resources:
    """Nothing in a resource varies by run, since Jaeger merges a span sent twice only if its resource is the same."""

    def __init__(self, service_name: str, attributes: Mapping[str, str]) -> None:
        self._chosen: Attributes = {**attributes, **({names.SERVICE_NAME: service_name} if service_name else {})}

    def of(self, service: str) -> Attributes:
        return {names.SERVICE_NAME: service} | self._chosen


def otlp_kind(span: Span) -> int:
    return _CLIENT if span.attributes.get(names.KIND) == Kind.MODEL else _INTERNAL


def clamp_time(time_ns: int) -> int:
    return time_ns if 0 <= time_ns <= _LARGEST else _LARGEST * (time_ns > 0)


def fits_int64(number: int) -> bool:
    return -_LARGEST - 1 <= number <= _LARGEST
