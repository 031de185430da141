"""Makes any program's SDK span fit to store: secrets masked, values within limits, nothing that OTLP would refuse."""

import json
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from otel_bridge.delivery.otlp import clamp_time, fits_int64
from otel_bridge.model.limits import MAX_VALUE_BYTES
from otel_bridge.privacy.content import ContentPolicy, fitting_items
from otel_bridge.privacy.secrets import MASK, names_a_secret

_SHORT = 200  # the policy remembers labels that were harmless, and most short values repeat


class Scrubber:
    def __init__(self, policy: ContentPolicy) -> None:
        self._policy = policy
        self._resource: tuple[Resource | None, Resource] = (None, Resource({}))  # the last one seen, and scrubbed

    def scrub(self, span: ReadableSpan) -> ReadableSpan:
        seen, resource = self._resource
        if span.resource is not seen:
            resource = Resource(self._attributes(span.resource.attributes), span.resource.schema_url)
            self._resource = span.resource, resource
        status = span.status
        label = self._policy.label
        copy = _Copy(
            name=label(str(span.name)),
            context=span.context,
            parent=span.parent,
            resource=resource,
            attributes=self._attributes(span.attributes),
            events=[Event(label(str(e.name)), self._attributes(e.attributes), _time(e.timestamp)) for e in span.events],
            links=[Link(link.context, self._attributes(link.attributes)) for link in span.links],
            kind=span.kind,
            status=Status(status.status_code, self._text(status.description)) if status.description else status,
            start_time=_time(span.start_time),
            end_time=_time(span.end_time),
            instrumentation_scope=span.instrumentation_scope,
        )
        copy.original = span
        return copy

    def _attributes(self, attributes: Mapping[str, Any] | None) -> dict[str, Any]:
        label = self._policy.label
        return {label(key): self._value(value, names_a_secret(key)) for key, value in (attributes or {}).items()}

    def _value(self, value: Any, is_secret: bool) -> Any:
        if isinstance(value, str):
            return MASK if is_secret and value else self._text(value)
        if isinstance(value, bytes):
            text = value.decode(errors="replace")
            scrubbed = self._value(text, is_secret)
            return value if scrubbed == text else scrubbed.encode()
        if isinstance(value, list | tuple):
            flags = (False, *(isinstance(v, str) and v.startswith("--") and names_a_secret(v) for v in value))
            return fitting_items([self._value(v, is_secret or after) for v, after in zip(value, flags, strict=False)])
        if isinstance(value, Mapping):
            if is_secret:
                return MASK
            nested = self._attributes(value)
            is_small = len(json.dumps(nested, default=str)) <= MAX_VALUE_BYTES
            return nested if is_small else self._policy.content({"": nested})[""]
        return str(value) if isinstance(value, int) and not fits_int64(value) else value

    def _text(self, text: str) -> str:
        scrubbed = self._policy.label(text) if len(text) <= _SHORT else str(self._policy.content({"": text})[""])
        if scrubbed != text and text.lstrip().startswith(("{", "[")):
            try:  # masked as text, JSON might no longer parse
                return str(self._policy.content({"": json.loads(text)})[""])
            except (ValueError, RecursionError):
                pass
        return scrubbed


class _Copy(ReadableSpan):
    """Still says how much the SDK's limits cut from the original."""

    original: ReadableSpan

    @property
    def dropped_attributes(self) -> int:
        return self.original.dropped_attributes

    @property
    def dropped_events(self) -> int:
        return self.original.dropped_events

    @property
    def dropped_links(self) -> int:
        return self.original.dropped_links


def _time(time_ns: float | None) -> int:
    return clamp_time(int(time_ns or 0))
