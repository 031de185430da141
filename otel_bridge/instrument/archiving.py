"""The exporter adds a program's spans to the archive, so that the views show them without a backend.

The archive holds no more than one-line summaries. So it takes our own spans without their content, and those of other
libraries with only the attributes that are known to hold no text.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.assembly.other_tracers.adoption import adopt
from otel_bridge.delivery.otlp import SCOPE_NAME
from otel_bridge.model import names
from otel_bridge.model.span import (
    Attributes,
    Link,
    Outcome,
    ResourceAttributes,
    Span,
    SpanEvent,
    as_resource,
)
from otel_bridge.pipeline.configuration import options_from
from otel_bridge.privacy.content_names import content_among
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings

# The program waits for each write, so a lock is hardly waited for. The spans then go in with a later one.
_LOCK_TIMEOUT_SECONDS = 0.25
_UNKNOWN_SERVICE = "unknown_service"
_ABOUT_THE_SDK = "telemetry."


class ProgramArchive:
    """Turns the SDK's spans into span records, and archives them. Threads may share it."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self._archive = LiveArchive(settings.state, warn, _LOCK_TIMEOUT_SECONDS)
        self._sink = ArchiveSink(settings, self._archive, None)
        self._options = options_from(settings, Level.SUMMARY)
        self._is_on = bool(settings.archive_days)
        self._last_resource: tuple[Resource | None, ResourceAttributes] = (None, ())

    def add(self, spans: Sequence[ReadableSpan]) -> None:
        """Archive these spans, which have been scrubbed."""
        if not self._is_on:
            return
        records = [record for span in spans if (record := self._record_of(span))]
        self._sink.write(list(map(self._sink.policy.apply, records)))

    def flush(self) -> None:
        """Store the spans that have met a lock."""
        self._archive.flush()

    def close(self) -> None:
        self._archive.close()

    def _record_of(self, span: ReadableSpan) -> Span | None:
        if span.context is None:
            return None
        record = Span(
            trace_id=span.context.trace_id.to_bytes(16),
            span_id=span.context.span_id.to_bytes(8),
            parent_id=span.parent.span_id.to_bytes(8) if span.parent else b"",
            name=span.name,
            start_ns=span.start_time or 0,
            end_ns=span.end_time or 0,
            attributes={},
            service=str(span.resource.attributes.get(names.SERVICE_NAME, _UNKNOWN_SERVICE)),
            resource=self._resource_of(span.resource),
        )
        _add_details(record, span)
        if _is_ours(span):
            _remove_content(record)
        else:
            adopt(record, span.instrumentation_scope.name if span.instrumentation_scope else "", self._options)
        return record

    def _resource_of(self, resource: Resource) -> ResourceAttributes:
        last, converted = self._last_resource
        if resource is not last:
            attributes = _labels(_plain(resource.attributes))
            attributes.pop(names.SERVICE_NAME, None)
            converted = as_resource({key: attributes[key] for key in attributes if not key.startswith(_ABOUT_THE_SDK)})
            self._last_resource = (resource, converted)
        return converted


def _is_ours(span: ReadableSpan) -> bool:
    scope = span.instrumentation_scope
    return (scope is not None and scope.name == SCOPE_NAME) or names.KIND in (span.attributes or {})


def _add_details(record: Span, span: ReadableSpan) -> None:
    """Copy the attributes, the status, the events and the links, with all their text."""
    record.attributes = _plain(span.attributes)
    if span.status.status_code is StatusCode.ERROR:
        record.attributes.setdefault(names.ERROR_TYPE, Outcome.ERROR.value)
        record.error = span.status.description or ""
    record.events = [SpanEvent(each.name, each.timestamp, _plain(each.attributes)) for each in span.events]
    record.links = [
        Link(
            link.context.trace_id.to_bytes(16),
            link.context.span_id.to_bytes(8),
            str((link.attributes or {}).get(names.LINK_REASON, "unknown")),
        )
        for link in span.links
    ]


def _remove_content(record: Span) -> None:
    record.summary = str(record.attributes.get(names.SUMMARY, ""))
    record.attributes = _labels(record.attributes)
    record.events = [event._replace(attributes=_labels(event.attributes, event.name)) for event in record.events]


def _labels(attributes: Attributes, event_name: str = "") -> Attributes:
    withheld = content_among(attributes, event_name) | {names.SUMMARY, names.TRUNCATED}
    return {name: value for name, value in attributes.items() if name not in withheld}


def _plain(attributes: Mapping[str, Any] | None) -> Attributes:
    """Return the attributes whose values a span record can hold."""
    return {name: value for name, value in (attributes or {}).items() if _is_plain(value)}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str | int | float) for item in value)
    return isinstance(value, str | int | float)
