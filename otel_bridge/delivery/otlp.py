"""The protobuf and the JSON form of OTLP have these parts in common."""

from collections.abc import Mapping

from otel_bridge.model import names
from otel_bridge.model.span import SPAN_KINDS, Attributes, Kind, ResourceAttributes, Span

SCOPE_NAME = "otel_bridge"
MAX_INT64 = 2**63 - 1
# The version is in the scope alone, or an upgrade would change the resource.
_SDK: Attributes = {names.SDK_NAME: SCOPE_NAME, names.SDK_LANGUAGE: "python"}

# These are values of the enums in trace.proto.
STATUS_CODE_ERROR = 2
_SPAN_KIND_INTERNAL = 1
_SPAN_KIND_CLIENT = 3
_SPAN_KIND_BY_NAME = {name: number for number, name in SPAN_KINDS.items()}
_MODEL = Kind.MODEL  # Python 3.11 is slow to find a member of an enum.


class Resources:
    """This gives each service its resource attributes, of which those that the user has set win.

    Nothing in a resource varies by run, since Jaeger merges two copies of a span only if their resources are equal.
    """

    def __init__(self, service_name: str, attributes: Mapping[str, str]) -> None:
        self._configured: Attributes = dict(attributes)
        if service_name:
            self._configured[names.SERVICE_NAME] = service_name

    def of(self, service: str, own: ResourceAttributes = ()) -> Attributes:
        """Return the whole resource of a span, from its service and its own resource attributes."""
        resource = {names.SERVICE_NAME: service} | _SDK | dict(own) | self._configured
        # A span from a colleague's file keeps saying whose it is.
        return resource | {name: value for name, value in own if name in (names.USER_NAME, names.HOST_NAME)}


def otlp_kind(span: Span) -> int:
    """Return the span's SpanKind. Of our own spans, only a model call is known to leave the agent's process."""
    if names.TRACER in span.attributes:
        return _SPAN_KIND_BY_NAME.get(str(span.attributes.get(names.SPAN_KIND)), _SPAN_KIND_INTERNAL)
    return _SPAN_KIND_CLIENT if span.attributes.get(names.KIND) == _MODEL else _SPAN_KIND_INTERNAL


def clamp_time(time_ns: int) -> int:
    """Return the nearest time that OTLP and its backends can hold."""
    if time_ns < 0:
        return 0
    return time_ns if time_ns <= MAX_INT64 else MAX_INT64


def fits_int64(number: int) -> bool:
    return -MAX_INT64 - 1 <= number <= MAX_INT64
