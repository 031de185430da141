"""A span says whether it starts one of our trees."""

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span, roots_among


def test_a_root_has_no_parent_or_is_a_round():
    spans = [
        Span(b"t" * 16, b"s" * 8, parent_id, kind, 1, 2, {names.KIND: kind}, "agent")
        for parent_id in (b"", b"p" * 8)
        for kind in Kind
    ]
    roots = roots_among(spans)
    assert roots == [span for span in spans if span.is_root]
    assert [span.name for span in roots] == [*Kind, Kind.ROUND]
