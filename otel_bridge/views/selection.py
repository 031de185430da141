"""The criteria of `show` choose among the rounds that have passed the filters."""

import msgspec

from otel_bridge.model import names
from otel_bridge.model.span import Span

# A tool call's own id may be as short as `1`, which would also be the beginning of one span id in sixteen.
_SHORTEST_SPAN_PREFIX = 8


class Criteria(msgspec.Struct, frozen=True):
    """The criteria say which calls the user asked for. The beginning of an id is enough."""

    call: str = ""
    failed: bool = False

    def __bool__(self) -> bool:
        return bool(self.call or self.failed)

    def is_named_call(self, span: Span) -> bool:
        """Tell whether `call` is given, and names this span."""
        return bool(self.call) and self.matches(span)

    def matches(self, span: Span) -> bool:
        """Tell whether a span is reason enough to show its trace."""
        if self.failed and not span.failed:
            return False
        if self.call:
            ids = (str(span.attributes.get(name, "")) for name in (names.TOOL_CALL_ID, names.CORRELATION_ID))
            return any(each.startswith(self.call) for each in ids) or self._begins_span_id(span)
        return True

    def _begins_span_id(self, span: Span) -> bool:
        return len(self.call) >= _SHORTEST_SPAN_PREFIX and span.span_id.hex().startswith(self.call.lower())
