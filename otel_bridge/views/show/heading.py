"""A heading has the words that introduce a round, apart from how they are drawn."""

from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import NamedTuple

from otel_bridge.model import names
from otel_bridge.model.span import Kind
from otel_bridge.views.remainders import describe_remainder
from otel_bridge.views.report.figures import figure_text
from otel_bridge.views.show.captions import Caption
from otel_bridge.views.text import clock, counted, duration, name_subject, short_id
from otel_bridge.views.traces import Trace


class Heading(NamedTuple):
    """Introduces a round. Its text comes from the input, and is not escaped."""

    place: list[str]  # These say when and where it ran.
    prompt: str
    counts: list[str]  # These give the trace id, and say how much happened.
    notes: list[str]  # Each is a line on something that the figures leave out.
    remainders: list[str]  # Each is a line on usage of the whole session, which is not in the round's figures.


def heading_of(trace: Trace, captions: Mapping[bytes, Caption], zone: tzinfo | None) -> Heading:
    """Return the heading of a trace whose spans have these captions."""
    notes = []
    if models := _unpriced_models(trace):
        notes.append(f"no price known for {', '.join(models)}")
    return Heading(
        place=list(_when_and_where(trace, zone)),
        prompt=str(trace.root.attributes.get(names.SUMMARY, "")),
        counts=list(_id_and_counts(trace, captions)),
        notes=notes,
        remainders=[describe_remainder(span) for span in trace.spans.values() if span.is_remainder],
    )


def _when_and_where(trace: Trace, zone: tzinfo | None) -> Iterator[str]:
    root = trace.root
    yield clock(root.start_ns, zone) if trace.has_times else "no times recorded"
    if project := root.attributes.get(names.PROJECT):
        yield str(project)
    if branch := root.attributes.get(names.BRANCH):
        yield str(branch)
    if turn := root.attributes.get(names.TURN):
        yield f"round {turn}"
    if root.session:
        yield f"session {short_id(root.session)}"


def _id_and_counts(trace: Trace, captions: Mapping[bytes, Caption]) -> Iterator[str]:
    root = trace.root
    spans = trace.spans.values()
    yield f"trace {root.trace_id.hex()}"
    if model_calls := sum(span.kind == Kind.MODEL and not span.is_usage_sum for span in spans):
        yield counted(model_calls, "model call")
    if tool_calls := sum(span.kind == Kind.TOOL for span in spans):
        yield counted(tool_calls, "tool call")
    if failures := sum(span.failed for span in spans):
        yield f"{failures} failed"
    if cache_breaks := sum(names.CACHE_LOST_TOKENS in span.attributes for span in spans):
        yield counted(cache_breaks, "cache break")
    caption = captions.get(root.span_id)
    if caption is not None and caption.waiting_ns and caption.duration_ns:
        yield f"{figure_text(caption.duration_ns, duration)} with waits"


def _unpriced_models(trace: Trace) -> list[str]:
    models = set()
    for span in trace.spans.values():
        if span.kind == Kind.MODEL and names.INPUT_TOKENS in span.attributes and span.number(names.COST) is None:
            models.add(name_subject(span) or span.name)
    return sorted(models)
