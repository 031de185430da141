"""Every span passes a content policy before it is stored, sent or shown. It masks, cuts and drops users' text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from msgspec.structs import replace

from otel_bridge.model import names
from otel_bridge.model.limits import MAX_SUMMARY_CHARS
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Attributes, ResourceAttributes, Span, SpanEvent, as_resource
from otel_bridge.model.viewers import ViewerMapping
from otel_bridge.privacy.content_names import RESOURCE_TEXT
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import Masker
from otel_bridge.privacy.trees import mask_tree
from otel_bridge.privacy.truncation import fit_as_text, fitting_items, shorten

# No real name or list of ids comes near these sizes. They keep content that is passed as a label from leaving whole.
_MAX_LABEL_CHARS = 1000
_MAX_LIST_ITEMS = 1000
# A history has some hundred distinct labels, and a few more for each session.
_MAX_CACHED_LABELS = 4096
_MAX_CACHED_LINES = 1000
_NUMBER_TYPES = (int, float, bool)
# A model's API makes up these ids. Each is new, so masking them would cost more than all other attributes together.
_API_ID_NAMES = frozenset({names.TOOL_CALL_ID, names.RESPONSE_ID})
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_API_ID = rf"(?:toolu|msg|req|resp|call)_\w{{1,58}}|exec-{_UUID}"
_is_api_id = re.compile(_API_ID, re.ASCII).fullmatch
# An agent may put the tool's name before the API's id, or before the time and a counter if the API gave none.
_is_rest_of_call_id = re.compile(rf"__(?:{_API_ID})|[_-]\d{{13}}[_-][0-9a-f]{{1,16}}", re.ASCII).fullmatch


def text_message(role: str, text: str, finish_reason: str = "") -> dict[str, Any]:
    """Return a message whose only part is `text`."""
    return message(role, [{"type": "text", "content": text}], finish_reason)


def message(role: str, parts: list[dict[str, Any]], finish_reason: str = "") -> dict[str, Any]:
    """Return one entry of the conventions' input messages or, with a finish reason, of their output messages."""
    entry: dict[str, Any] = {"role": role, "parts": parts}
    # The conventions deprecate `finish_reason`, but Phoenix drops output messages that lack it.
    if finish_reason:
        entry["finish_reason"] = finish_reason
    return entry


class ContentPolicy:
    """A policy decides what a span may hold at one content level, and masks the secrets in all that it lets out.

    Labels, which are names and attributes, leave at every level. A span's summary and error leave from `summary` up,
    each as one line. Its content leaves only at `full`.
    """

    def __init__(
        self,
        level: Level,
        mask: Iterable[str] = (),
        *,
        cache_write_name: bool = False,
        viewer: ViewerMapping | None = None,
    ) -> None:
        """`mask` holds the user's own patterns. `cache_write_name` gives cache writes the conventions' newer name."""
        self.level = level
        self.mask = tuple(mask)
        self.viewer = viewer
        self._allows_summaries = level is not Level.NONE
        self._masker = Masker(self.mask)
        self._cache_write_name = cache_write_name
        self._harmless: set[object] = set()  # These labels are known to need no masking.
        # An agent reads the same files and runs the same commands again and again.
        self._harmless_lines: Recent[str, bool] = Recent(_MAX_CACHED_LINES)
        # Spans come in runs that share a resource. This is the last one, as it came and as it may leave.
        self._last_resource: tuple[ResourceAttributes, ResourceAttributes] = ((), ())

    def apply(self, span: Span) -> Span:
        """Return a new span that holds only what may leave at this level. `span` itself stays as it is.

        The result must not pass a policy again, which would take its content for labels and cut it short.
        """
        return self._completed(self.strip(span), span)

    def strip(self, span: Span) -> Span:
        """Return a new span that holds only the labels. Policies with the same `mask` give the same result."""
        attributes = span.attributes.copy()
        self.clean(attributes)

        # This runs for every span of an import, so the usual case makes no call.
        harmless = self._harmless
        name = span.name if span.name in harmless else self.label(span.name)
        service = span.service if span.service in harmless else self.label(span.service)
        events = list(map(self._clean_event, span.events)) if span.events else ()
        stripped = Span(
            span.trace_id,
            span.span_id,
            span.parent_id,
            name,
            span.start_ns,
            span.end_ns,
            attributes,
            service,
            events,
            span.links,
        )
        if span.resource:
            stripped.resource = self.clean_resource(span.resource)
        return stripped

    def complete(self, stripped: list[Span], originals: list[Span]) -> list[Span]:
        """Return what `apply` would give for the originals. A stripped span that needs nothing more is not copied."""
        if self._allows_summaries or self._cache_write_name or self.viewer is not None:
            return list(map(self._completed, stripped, originals))
        return stripped.copy()

    def _completed(self, stripped: Span, original: Span) -> Span:
        """Return a copy of a stripped span, with all that this policy lets out beside the labels."""
        attributes = stripped.attributes.copy()
        span = replace(stripped, attributes=attributes)
        if self._cache_write_name and names.CACHE_CREATION_TOKENS in attributes:
            attributes[names.CACHE_WRITE_TOKENS] = attributes.pop(names.CACHE_CREATION_TOKENS)
        if self._allows_summaries:
            if original.summary:
                attributes[names.SUMMARY] = self.line(original.summary)
            if original.error:
                span.error = self.line(original.error)
            if original.directory:
                span.directory = self.label(original.directory)
            if original.content and self.level is Level.FULL:
                attributes.update(self.content(original.content))
        if self.viewer is not None:
            span.attributes = self.viewer.extra_attributes(attributes, span.start_ns) | attributes
        return span

    def clean_resource(self, resource: ResourceAttributes) -> ResourceAttributes:
        """Mask a span's own resource attributes. Those that hold users' text are kept only at `full`."""
        last, cleaned = self._last_resource
        if resource is not last:
            attributes = {
                name: value for name, value in resource if self.level is Level.FULL or name not in RESOURCE_TEXT
            }
            attributes = self.masked_tree(attributes)
            self.clean(attributes)
            cleaned = as_resource(attributes)
            self._last_resource = (resource, cleaned)
        return cleaned

    def _clean_event(self, event: SpanEvent) -> SpanEvent:
        attributes = event.attributes.copy()
        self.clean(attributes)
        return SpanEvent(event.name, event.time_ns, attributes)

    def clean(self, attributes: Attributes) -> None:
        """Mask and shorten the labels in `attributes`, in place."""
        if self._is_known_harmless(attributes):
            return
        for name, value in attributes.items():
            if isinstance(value, str):
                if not (name in _API_ID_NAMES and _is_api_id(value)):
                    attributes[name] = self.label(value)
            elif isinstance(value, list | tuple):
                attributes[name] = self._labels(value)

    def label(self, text: str) -> str:
        """Return a name or an attribute's value, masked and shortened."""
        if text in self._harmless:
            return text
        cleaned = shorten(self._masked(text), _MAX_LABEL_CHARS)
        if cleaned != text:
            return cleaned
        self._remember_harmless(text)
        return text

    def line(self, text: str) -> str:
        """Return the start of `text`, masked and on one line."""
        if text in self._harmless_lines:
            return text
        words = self._masked(text).split(maxsplit=MAX_SUMMARY_CHARS)
        line = " ".join(words[:MAX_SUMMARY_CHARS])
        if len(line) > MAX_SUMMARY_CHARS:
            return line[: MAX_SUMMARY_CHARS - 1] + "…"
        if line == text:
            self._harmless_lines[text] = True
        return line

    def content(self, content: Mapping[str, Any]) -> Attributes:
        """Return a span's content as masked attributes, with one more that names those which were cut."""
        attributes: Attributes = {}
        truncated = []
        for name, value in content.items():
            if value is None:
                continue
            text, was_cut = fit_as_text(self.masked_tree(value))
            attributes[name] = text
            if was_cut:
                truncated.append(name)
        if truncated:
            attributes[names.TRUNCATED] = truncated
        return attributes

    def content_text(self, value: Any) -> str:
        """Return one value of content, masked and cut. Text stays text, and anything else becomes JSON."""
        text, _ = fit_as_text(self.masked_tree(value))
        return text

    def masked_tree(self, value: Any) -> Any:
        """Return a copy of `value` that holds no secret, and only what JSON can hold."""
        return mask_tree(value, mask_text=self._masked, mask_key=self.label)

    def _is_known_harmless(self, attributes: Attributes) -> bool:
        """Tell whether nothing needs cleaning. That holds for nearly every span, and is three times as quick to see."""
        api_id = attributes.get(names.TOOL_CALL_ID) or attributes.get(names.RESPONSE_ID)
        try:
            for value in filterfalse(self._harmless.__contains__, attributes.values()):
                if type(value) in _NUMBER_TYPES:
                    continue
                if value is not api_id or not (_is_api_id(str(value)) or self._is_named_call_id(attributes)):
                    return False
        except TypeError:  # A list cannot be looked up in a set.
            return False
        return True

    def _is_named_call_id(self, attributes: Attributes) -> bool:
        """Tell whether the id of a call is only a harmless tool's name and a made-up rest. Users' masks still apply."""
        call_id = str(attributes.get(names.TOOL_CALL_ID))
        tool = str(attributes.get(names.TOOL_NAME))
        if self.mask or tool not in self._harmless or not call_id.startswith(tool):
            return False
        return _is_rest_of_call_id(call_id, len(tool)) is not None

    def _labels(self, items: Sequence[Any]) -> Sequence[Any]:
        labels = [self.label(item) if isinstance(item, str) else item for item in items[:_MAX_LIST_ITEMS]]
        cleaned = fitting_items(labels)
        if type(items) is tuple and tuple(cleaned) == items and all(type(item) is str for item in items):
            self._remember_harmless(items)
            return items
        return cleaned

    def _remember_harmless(self, label: object) -> None:
        if len(self._harmless) >= _MAX_CACHED_LABELS:
            self._harmless.clear()
        self._harmless.add(label)

    def _masked(self, text: str) -> str:
        if not text.isascii():
            # OTLP refuses half of a surrogate pair. This joins whole pairs and replaces the rest.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return self._masker.mask(text)
