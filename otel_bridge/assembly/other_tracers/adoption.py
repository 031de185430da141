"""A span of another tracer is given our attributes here, and its text is put where the content policy applies."""

from collections.abc import Mapping
from typing import Any

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.fields import label, text
from otel_bridge.assembly.other_tracers.conventions import kind_of, labels_of, stated_cost, usage_of
from otel_bridge.assembly.other_tracers.summaries import summary_of
from otel_bridge.model import names
from otel_bridge.model.prices import billed_name
from otel_bridge.model.span import Attributes, Kind, Outcome, Span, SpanEvent, Timing
from otel_bridge.model.usage import Cost, CostSource, Usage
from otel_bridge.privacy.label_names import is_plain_name, labels_among
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import MASK, holds_a_secret


def adopt(span: Span, tracer: str, options: Options) -> None:
    """Change a span in place. It has the attributes and events that `tracer` wrote, and `error.type` if it failed."""
    written = span.attributes
    kind = kind_of(written)
    span.summary = str(written.pop(names.SUMMARY, "")) or summary_of(written, kind)
    written.pop(names.TRUNCATED, None)

    labels = labels_among(written)
    span.attributes = {name: value for name, value in written.items() if name in labels}
    if options.level is Level.FULL:
        span.content = _without_named_secrets({name: written[name] for name in written if name not in labels})

    span.attributes |= labels_of(written, kind)
    span.attributes[names.KIND] = kind
    span.attributes[names.TRACER] = tracer or "unknown"
    span.attributes.setdefault(names.TIMING, Timing.MEASURED)
    _describe_outcome(span)
    if usage := usage_of(written):
        usage.is_sum = kind is not Kind.MODEL
        _describe_usage(span, usage, stated_cost(written), options)
    span.events = [_event_at_level(event, options.level) for event in span.events]


def _describe_outcome(span: Span) -> None:
    """Name a failure by its code, or else by its exception's class. Some tracers put a message in `error.type`."""
    if not span.failed:
        span.attributes[names.OUTCOME] = Outcome.OK
        return

    exceptions = [event.attributes for event in span.events if event.name == names.EXCEPTION]
    exception = exceptions[-1] if exceptions else {}
    error_type = label(span.attributes, names.ERROR_TYPE)
    if error_type in ("", Outcome.ERROR):
        error_type = label(exception, names.EXCEPTION_TYPE) or Outcome.ERROR
    span.attributes[names.ERROR_TYPE] = error_type
    span.attributes[names.OUTCOME] = Outcome.ERROR
    span.error = span.error or text(exception, names.EXCEPTION_MESSAGE)


def _describe_usage(span: Span, usage: Usage, stated_usd: float | None, options: Options) -> None:
    attributes = span.attributes
    model = billed_name(text(attributes, names.REQUEST_MODEL), text(attributes, names.RESPONSE_MODEL))
    cost = options.cost_of(usage, model, span.start_ns, text(attributes, names.PROVIDER).lower())
    if cost is None and stated_usd is not None:
        cost = Cost(stated_usd, CostSource.AGENT)

    attributes.pop(names.CACHE_WRITE_TOKENS, None)  # With both of its names, a backend would count it twice.
    usage.describe(attributes, cost)


def _event_at_level(event: SpanEvent, level: Level) -> SpanEvent:
    if level is Level.FULL:
        return event._replace(attributes=_without_named_secrets(event.attributes))

    labels = labels_among(event.attributes, event.name)
    attributes: Attributes = {name: value for name, value in event.attributes.items() if name in labels}
    return SpanEvent(event.name if is_plain_name(event.name) else "event", event.time_ns, attributes)


def _without_named_secrets(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Mask what only its name gives away, such as a cookie. The content policy looks at values alone."""
    return {name: MASK if holds_a_secret(name, value) else value for name, value in attributes.items()}
