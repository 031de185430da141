"""The exporter adds a program's spans to the archive, so that the views show them without a backend.

The archive holds no more than one-line summaries, and nobody knows what another library puts on its spans. So it takes
our own spans without their content. Of another library's span it takes the name and the times, and those only where
one of ours would otherwise lack its parent.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.delivery.otlp import SCOPE_NAME
from otel_bridge.faults.locks import ForkSafeLock
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import (
    Attributes,
    Kind,
    Link,
    Outcome,
    ResourceAttributes,
    Span,
    SpanEvent,
    Timing,
    as_resource,
    base_attributes,
)
from otel_bridge.privacy.content_names import content_among
from otel_bridge.settings.load import Settings

# The program waits for each write, so a lock is hardly waited for. The spans then go in with a later one.
_LOCK_TIMEOUT_SECONDS = 0.25
_REMEMBERED_PARENTS = 10_000
_UNKNOWN_SERVICE = "unknown_service"
_ABOUT_THE_SDK = "telemetry."


class ProgramArchive:
    """Turns the SDK's spans into span records, and archives them. Threads may share it."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self._archive = LiveArchive(settings.state, warn, _LOCK_TIMEOUT_SECONDS)
        self._sink = ArchiveSink(settings, self._archive, None)
        self._is_on = bool(settings.archive_days)
        # Children end before their parents, so these are the spans that are still to come.
        self._needed_parents: Recent[int, bool] = Recent(_REMEMBERED_PARENTS)
        self._parents_lock = ForkSafeLock()
        self._last_resource: tuple[Resource | None, ResourceAttributes] = (None, ())

    def add(self, spans: Sequence[ReadableSpan]) -> None:
        """Archive those of these scrubbed spans that belong in the archive."""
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
        is_ours = _is_ours(span)
        with self._parents_lock.current:
            if not is_ours and span.context.span_id not in self._needed_parents:
                return None
            # A round is whole without the request that it has served.
            if span.parent is not None and (span.attributes or {}).get(names.KIND) != Kind.ROUND:
                self._needed_parents[span.parent.span_id] = True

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
        if is_ours:
            _add_details(record, span)
        else:
            outcome = Outcome.ERROR if span.status.status_code is StatusCode.ERROR else Outcome.OK
            record.attributes = base_attributes(Kind.STEP, outcome, Timing.MEASURED)
        return record

    def _resource_of(self, resource: Resource) -> ResourceAttributes:
        last, converted = self._last_resource
        if resource is not last:
            attributes = _labels(resource.attributes)
            attributes.pop(names.SERVICE_NAME, None)
            converted = as_resource({key: attributes[key] for key in attributes if not key.startswith(_ABOUT_THE_SDK)})
            self._last_resource = (resource, converted)
        return converted


def _is_ours(span: ReadableSpan) -> bool:
    scope = span.instrumentation_scope
    return (scope is not None and scope.name == SCOPE_NAME) or names.KIND in (span.attributes or {})


def _add_details(record: Span, span: ReadableSpan) -> None:
    record.attributes = _labels(span.attributes)
    record.summary = str((span.attributes or {}).get(names.SUMMARY, ""))
    if span.status.status_code is StatusCode.ERROR:
        record.attributes.setdefault(names.ERROR_TYPE, Outcome.ERROR.value)
        record.error = span.status.description or ""
    record.events = [SpanEvent(each.name, each.timestamp, _labels(each.attributes, each.name)) for each in span.events]
    record.links = [
        Link(
            link.context.trace_id.to_bytes(16),
            link.context.span_id.to_bytes(8),
            str((link.attributes or {}).get(names.LINK_REASON, "unknown")),
        )
        for link in span.links
    ]


def _labels(attributes: Mapping[str, Any] | None, event_name: str = "") -> Attributes:
    """Return the attributes that hold no content, and whose values a span record can hold."""
    if not attributes:
        return {}
    withheld = content_among(attributes, event_name) | {names.SUMMARY, names.TRUNCATED}
    return {name: value for name, value in attributes.items() if name not in withheld and _is_plain(value)}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str | int | float) for item in value)
    return isinstance(value, str | int | float)
