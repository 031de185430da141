"""The one gate that every span passes before it is stored, sent or shown: masks, cuts, and drops users' text."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from otel_bridge.model import names
from otel_bridge.model.limits import MAX_NESTING, MAX_SUMMARY_CHARS, MAX_VALUE_BYTES
from otel_bridge.model.span import Attributes, Span, SpanEvent
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import MASK, Masker, names_a_secret

CUT = "…[cut]"
_MAX_NAME_CHARS = 1000
_MAX_LIST_ITEMS = 1000
_CACHE_SIZE = 4096
_NUMBERS = (int, float, bool)
_BYTES_PER_ITEM = 24  # the longest number, or the quotes and comma of a text, as a backend stores a list
# Ids that a model's API made up. Each is new, so masking them would cost more than all other attributes together.
_API_IDS = frozenset({names.TOOL_CALL_ID, names.RESPONSE_ID})
_is_api_id = re.compile(r"(?:toolu|msg|req|call)_\w{1,58}", re.ASCII).fullmatch


def text_message(role: str, text: str, finish_reason: str = "") -> dict[str, Any]:
    """One entry of `gen_ai.input.messages` or, with a finish reason, of `gen_ai.output.messages`."""
    return message(role, [{"type": "text", "content": text}], finish_reason)


def message(role: str, parts: list[dict[str, Any]], finish_reason: str = "") -> dict[str, Any]:
    # The conventions deprecate `finish_reason`, but Phoenix drops output messages that lack it.
    return {"role": role, "parts": parts} | ({"finish_reason": finish_reason} if finish_reason else {})


class ContentPolicy:
    def __init__(self, level: Level, mask: Iterable[str] = (), *, cache_write_name: bool = False) -> None:
        self.level = level
        self._allows_summaries = level is not Level.NONE
        self._masker = Masker(mask)
        self._cache_write_name = cache_write_name
        self._harmless: set[object] = set()

    def apply(self, span: Span) -> Span:
        """Return a new span that holds only what may leave at this level. `span` itself stays as it is.

        The result must not pass a policy again, which would take its content for labels and cut it short.
        """
        attributes = span.attributes.copy()
        self.clean(attributes)
        if self._cache_write_name and names.CACHE_CREATION_TOKENS in attributes:
            attributes[names.CACHE_WRITE_TOKENS] = attributes.pop(names.CACHE_CREATION_TOKENS)

        error = ""
        if self._allows_summaries:
            if span.summary:
                attributes[names.SUMMARY] = self.line(span.summary)
            if span.error:
                error = self.line(span.error)
            if span.content and self.level is Level.FULL:
                attributes.update(self.content(span.content))

        # This runs for every span of an import, so the usual case makes no call.
        harmless = self._harmless
        name = span.name if span.name in harmless else self.label(span.name)
        service = span.service if span.service in harmless else self.label(span.service)
        events = list(map(self._clean_event, span.events)) if span.events else ()
        return Span(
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
            error=error,
        )

    def _clean_event(self, event: SpanEvent) -> SpanEvent:
        attributes = event.attributes.copy()
        self.clean(attributes)
        return SpanEvent(event.name, event.time_ns, attributes)

    def clean(self, attributes: Attributes) -> None:
        """Mask the names and labels that leave at every level."""
        if self._is_known_harmless(attributes):
            return
        for key, value in attributes.items():
            if isinstance(value, str):
                if not (key in _API_IDS and _is_api_id(value)):
                    attributes[key] = self.label(value)
            elif isinstance(value, list | tuple):
                attributes[key] = self._labels(value)

    def _is_known_harmless(self, attributes: Attributes) -> bool:
        """True of nearly every span, and three times as quick to find out as to clean it."""
        api_id = attributes.get(names.TOOL_CALL_ID) or attributes.get(names.RESPONSE_ID)
        try:
            for value in filterfalse(self._harmless.__contains__, attributes.values()):
                if type(value) not in _NUMBERS and not (value is api_id and _is_api_id(str(value))):
                    return False
        except TypeError:  # a list
            return False
        return True

    def _labels(self, items: Sequence[Any]) -> Sequence[Any]:
        cleaned = fitting_items([self.label(v) if isinstance(v, str) else v for v in items[:_MAX_LIST_ITEMS]])
        if type(items) is tuple and tuple(cleaned) == items and all(type(item) is str for item in items):
            self._remember(items)
            return items
        return cleaned

    def label(self, text: str) -> str:
        if text in self._harmless:
            return text
        cleaned = _shorten(self._masked(text), _MAX_NAME_CHARS)
        if cleaned == text:
            self._remember(text)
            return text
        return cleaned

    def _remember(self, harmless: object) -> None:
        if len(self._harmless) >= _CACHE_SIZE:
            self._harmless.clear()
        self._harmless.add(harmless)

    def line(self, text: str) -> str:
        """The start of `text` on one line."""
        words = self._masked(text).split(maxsplit=MAX_SUMMARY_CHARS)
        line = " ".join(words[:MAX_SUMMARY_CHARS])
        return line if len(line) <= MAX_SUMMARY_CHARS else line[: MAX_SUMMARY_CHARS - 1] + "…"

    def content(self, content: Mapping[str, Any]) -> Attributes:
        """Text stays text and anything else becomes JSON, which stays valid when it has to be cut."""
        attributes: Attributes = {}
        truncated = []
        for name, value in content.items():
            if value is not None:
                attributes[name], was_cut = _fit(self.masked_tree(value))
                if was_cut:
                    truncated.append(name)
        if truncated:
            attributes[names.TRUNCATED] = truncated
        return attributes

    def masked_tree(self, value: Any, depth: int = 0) -> Any:
        """A copy of `value` that holds no secret and only what JSON can hold."""
        if isinstance(value, str):
            return self._masked(value)
        if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if depth >= MAX_NESTING:
            return CUT
        if isinstance(value, Mapping):
            return {
                self.label(str(key)): MASK if item and names_a_secret(str(key)) else self.masked_tree(item, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.masked_tree(item, depth + 1) for item in value]
        return self._masked(str(value))

    def _masked(self, text: str) -> str:
        if not text.isascii():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # OTLP refuses half a pair
        return self._masker.mask(text)


def fitting_items(items: list[Any]) -> list[Any]:
    """As many as stay within the size of one value."""
    room = MAX_VALUE_BYTES
    for count, item in enumerate(items):
        room -= _BYTES_PER_ITEM + (0 if type(item) in _NUMBERS else len(json.dumps(item, default=str)))
        if room < 0:
            return [*items[:count], CUT] if isinstance(item, str) else items[:count]
    return items


def _shorten(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[:chars] + CUT


def _fit(value: Any) -> tuple[str, bool]:
    if isinstance(value, str):
        data = value.encode()
        if len(data) <= MAX_VALUE_BYTES:
            return value, False
        if not value.lstrip().startswith(("{", "[")):
            return _cut_text(data), True
        try:
            return _fit(json.loads(value))[0], True
        except (ValueError, RecursionError):
            return _cut_text(data), True
    text = _to_json(value)
    budget = MAX_VALUE_BYTES
    was_cut = False
    while len(text.encode()) > MAX_VALUE_BYTES:
        was_cut = True
        budget = budget * 2 // 3
        text = _to_json(_shrink(value, budget) if budget > 20 else CUT)
    return text, was_cut


def _cut_text(data: bytes) -> str:
    return data[: MAX_VALUE_BYTES - len(CUT.encode())].decode(errors="ignore") + CUT


def _shrink(value: Any, chars: int) -> Any:
    """Keep the shape, with shorter strings and fewer items. Lists of objects get no marker, which would break them."""
    if isinstance(value, str):
        return _shorten(value, chars)
    items = max(chars // 20, 8)
    if isinstance(value, list):
        return [_shrink(item, chars) for item in value[:items]]
    if isinstance(value, dict):
        return {key: _shrink(item, chars) for key, item in list(value.items())[:items]}
    return value


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
