"""These helpers make up spans, and get the report's figures for them."""

import io
import json
from itertools import count

from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.delivery.otlp import Resources
from otel_bridge.model import ids
from otel_bridge.model.span import Kind, Outcome, Span, Timing, base_attributes, span_name
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.report.export import write_json
from otel_bridge.views.report.report import Report
from tests.support.running import cli

NOON = 1_768_478_400 * 10**9  # 2026-01-15 in UTC
_numbers = count(1)


def span(kind, subject, parent, start_ms, end_ms, attributes=(), *, outcome="ok", timing="measured", error_type=""):
    key = str(next(_numbers))
    return Span(
        parent.trace_id if parent else ids.trace_id(key),
        ids.span_id(key),
        parent.span_id if parent else b"",
        span_name(Kind(kind), subject),
        NOON + round(start_ms * MILLISECOND),
        NOON + round(end_ms * MILLISECOND),
        base_attributes(Kind(kind), Outcome(outcome), Timing(timing), error_type) | dict(attributes),
        "test",
    )


def round_of(start_ms=0, end_ms=1000, attributes=(), **options):
    return span("round", "test", None, start_ms, end_ms, attributes, **options)


def figures(spans, **options):
    """Return the report on these spans, as its JSON."""
    made = Report(**options)
    text = io.StringIO()
    made.add(spans)
    write_json(made.finish(), text)
    return json.loads(text.getvalue())


def saved(path, spans):
    path.write_bytes(b"".join(json_lines(spans, Resources("", {}))))
    return path


def report(*arguments):
    result = cli("report", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def keyed(rows, key):
    return {row[key]: row for row in rows}


def pick(row, names):
    """Return some cells of a row. Spaces separate their names."""
    return tuple(row[name] for name in names.split())
