"""This module writes rounds as JSON, with every span and none folded."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import IO, Any

from otel_bridge.model import names
from otel_bridge.model.rounds import project_of
from otel_bridge.views.report.figures import figures_as_json, in_milliseconds
from otel_bridge.views.show.captions import Caption, captions_of
from otel_bridge.views.text import iso_time
from otel_bridge.views.traces import Trace

FORMAT_VERSION = 1


def write_rounds(traces: Sequence[Trace], zone: tzinfo | None, now_ns: int, stream: IO[str]) -> None:
    """Write one object that has a list of the rounds."""
    rounds = [_round(trace, zone, now_ns) for trace in traces]
    json.dump({"version": FORMAT_VERSION, "rounds": rounds}, stream, indent=2)
    stream.write("\n")


def _round(trace: Trace, zone: tzinfo | None, now_ns: int) -> dict[str, Any]:
    root = trace.root
    return {
        "trace_id": root.trace_id.hex(),
        "session": root.session or None,
        "agent": root.service,
        "project": project_of(root) or None,
        "started": iso_time(root.start_ns, zone) if trace.has_times else None,
        "prompt": root.attributes.get(names.SUMMARY),
        "spans": [_span(caption, zone) for caption in captions_of(trace, now_ns).values()],
    }


def _span(caption: Caption, zone: tzinfo | None) -> dict[str, Any]:
    span = caption.span
    figures = {
        "duration_ms": in_milliseconds(caption.duration_ns),
        "waiting_ms": in_milliseconds(caption.waiting_ns),
        "input_tokens": caption.input_tokens,
        "output_tokens": caption.output_tokens,
        "cost_usd": caption.cost_usd,
    }
    return {
        "span_id": span.span_id.hex(),
        "parent_span_id": span.parent_id.hex() or None,
        "name": span.name,
        "kind": span.kind or None,
        "outcome": span.outcome or None,
        "summary": span.attributes.get(names.SUMMARY),
        "error": span.error or None,
        "started": iso_time(span.start_ns, zone) if caption.interval else None,
        **figures_as_json(figures),
        "attributes": _attributes(span.attributes),
    }


def _attributes(attributes: Mapping[str, object]) -> dict[str, object]:
    return {name: _valid_in_json(value) for name, value in attributes.items()}


def _valid_in_json(value: object) -> object:
    """Replace infinity and NaN, which an OTLP file can hold and JSON cannot."""
    if isinstance(value, list | tuple):
        return [_valid_in_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
