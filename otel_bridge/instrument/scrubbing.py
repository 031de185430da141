"""Any program's SDK span is made fit to store here: secrets are masked, and values kept within OTLP's limits.

Where the user has chosen a content level, it is also applied here to the spans of other libraries.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from otel_bridge.delivery.otlp import SCOPE_NAME, clamp_time, fits_int64
from otel_bridge.model import names
from otel_bridge.model.limits import MAX_VALUE_BYTES
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.content_names import content_among, follows_ai_conventions
from otel_bridge.privacy.label_names import labels_among
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import MASK, holds_a_secret, mask_arguments
from otel_bridge.privacy.truncation import fitting_items

# Values up to this length mostly repeat, so they go through the policy's cache of harmless labels.
_MAX_LABEL_CHARS = 200
_EXCEPTION_TEXT = frozenset({names.EXCEPTION_MESSAGE, names.EXCEPTION_STACKTRACE})


class Scrubber:
    """A scrubber copies SDK spans with their secrets masked, and without the content that a chosen level forbids."""

    def __init__(self, policy: ContentPolicy) -> None:
        self._policy = policy
        # The last resource and its scrubbed copy are one pair, so that threads never see half of a change.
        self._last_resource: tuple[Resource, Resource] | None = None

    def scrub(self, span: ReadableSpan, level: Level | None = None) -> ReadableSpan:
        """Return a copy of `span` that may be stored and sent. `level` is None unless the user has chosen one."""
        attributes: Mapping[str, Any] = span.attributes or {}
        events = span.events
        status = span.status
        if level is not None and level is not Level.FULL and not _is_ours(span):
            # An error of a model call or a tool often quotes its input. The errors of other work are not ours to cut.
            is_ai_work = follows_ai_conventions(attributes)
            error_level = level if is_ai_work else Level.FULL
            attributes = _without(attributes, _text_among(attributes, "", is_ai_work))
            events = [self._event_without_content(event, error_level) for event in events]
            if status.description:
                status = Status(status.status_code, self._error_text(status.description, error_level) or None)

        scrubbed = self._attributes(attributes)
        if self._policy.viewer is not None:
            scrubbed = self._policy.viewer.extra_attributes(scrubbed, _valid_time(span.start_time)) | scrubbed

        copy = _ScrubbedSpan(
            name=self._policy.label(str(span.name)),
            context=span.context,
            parent=span.parent,
            resource=self._resource(span.resource),
            attributes=scrubbed,
            events=[self._event(event) for event in events],
            links=[Link(link.context, self._attributes(link.attributes)) for link in span.links],
            kind=span.kind,
            status=self._status(status),
            start_time=_valid_time(span.start_time),
            end_time=_valid_time(span.end_time),
            instrumentation_scope=span.instrumentation_scope,
        )
        copy.original = span
        return copy

    def _event_without_content(self, event: Event, error_level: Level) -> Event:
        attributes = event.attributes or {}
        content = _text_among(attributes, str(event.name), is_ai_work=error_level is not Level.FULL)
        kept = _without(attributes, content - _EXCEPTION_TEXT if error_level is Level.FULL else content)
        if error_level is Level.SUMMARY and names.EXCEPTION_MESSAGE in attributes:
            kept[names.EXCEPTION_MESSAGE] = self._policy.line(str(attributes[names.EXCEPTION_MESSAGE]))
        return Event(event.name, kept, event.timestamp)

    def _error_text(self, text: str, level: Level) -> str:
        if level is Level.NONE:
            return ""
        return self._policy.line(text) if level is Level.SUMMARY else text

    def _resource(self, resource: Resource) -> Resource:
        if self._last_resource is not None:
            original, scrubbed = self._last_resource
            if original is resource:
                return scrubbed
        scrubbed = Resource(self._attributes(resource.attributes), resource.schema_url)
        self._last_resource = (resource, scrubbed)
        return scrubbed

    def _event(self, event: Event) -> Event:
        name = self._policy.label(str(event.name))
        return Event(name, self._attributes(event.attributes), _valid_time(event.timestamp))

    def _status(self, status: Status) -> Status:
        if not status.description:
            return status
        return Status(status.status_code, self._text(status.description))

    def _attributes(self, attributes: Mapping[str, Any] | None) -> dict[str, Any]:
        if not attributes:
            return {}
        label = self._policy.label
        return {label(key): self._value(value, holds_a_secret(key, value)) for key, value in attributes.items()}

    def _value(self, value: Any, is_secret: bool) -> Any:
        if isinstance(value, str):
            return MASK if is_secret and value else self._text(value)
        if isinstance(value, bytes):
            return self._bytes(value, is_secret)
        if isinstance(value, list | tuple):
            return self._items(value, is_secret)
        if isinstance(value, Mapping):
            return MASK if is_secret else self._mapping(value)
        if isinstance(value, int) and not fits_int64(value):
            return str(value)
        return value

    def _bytes(self, value: bytes, is_secret: bool) -> bytes:
        text = value.decode(errors="replace")
        scrubbed: str = self._value(text, is_secret)
        return value if scrubbed == text else scrubbed.encode()

    def _items(self, items: Sequence[Any], is_secret: bool) -> list[Any]:
        return fitting_items([self._value(item, is_secret) for item in mask_arguments(items)])

    def _mapping(self, mapping: Mapping[str, Any]) -> dict[str, Any] | str:
        scrubbed = self._attributes(mapping)
        if len(json.dumps(scrubbed, default=str)) <= MAX_VALUE_BYTES:
            return scrubbed
        return self._policy.content_text(scrubbed)

    def _text(self, text: str) -> str:
        is_label = len(text) <= _MAX_LABEL_CHARS
        scrubbed = self._policy.label(text) if is_label else self._policy.content_text(text)
        if scrubbed == text or not text.lstrip().startswith(("{", "[")):
            return scrubbed

        # JSON that was masked as text might no longer parse, so it is masked as a tree.
        try:
            return self._policy.content_text(json.loads(text))
        except (ValueError, RecursionError):
            return scrubbed


class _ScrubbedSpan(ReadableSpan):
    """This copy still says how much the SDK's limits cut from the original."""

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


def _is_ours(span: ReadableSpan) -> bool:
    """Tell whether the span is one of ours, which has passed its own content policy already."""
    return span.instrumentation_scope is not None and span.instrumentation_scope.name == SCOPE_NAME


def _text_among(attributes: Mapping[str, Any], event_name: str, is_ai_work: bool) -> set[str]:
    """Return the names to withhold. On a span of an agent's work, any unknown attribute may hold the prompt."""
    if not is_ai_work:
        return content_among(attributes, event_name)
    return attributes.keys() - labels_among(attributes, event_name)


def _without(attributes: Mapping[str, Any], withheld: set[str]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in withheld}


def _valid_time(time_ns: float | None) -> int:
    return clamp_time(int(time_ns or 0))
