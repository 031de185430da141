"""The numbers of a report know how sure they are. What is not known is None, never zero."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from otel_bridge.model import names
from otel_bridge.model.span import GUESS, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.model.usage import COST_DIGITS
from otel_bridge.views.glyphs import UNICODE, Glyphs

_MAX_AMOUNT = 1e18  # A larger number is damage in an OTLP file, and could make a sum infinite.
_FINAL_OUTCOMES = frozenset(Outcome) - {Outcome.UNFINISHED, Outcome.RUNNING}


class Figure(NamedTuple):
    """A figure is a number that may be only a lower bound, or an estimate, or both."""

    value: float
    lower_bound: bool = False
    estimate: bool = False


class Sum(msgspec.Struct):
    """A sum is unknown until one of its parts is known, and is a lower bound once one of them is not."""

    value: float | None = None
    lower_bound: bool = False
    estimate: bool = False

    def add(self, part: Figure | None) -> None:
        if part is None:
            self.lower_bound = True
            return
        self.value = (self.value or 0) + part.value
        self.lower_bound |= part.lower_bound
        self.estimate |= part.estimate

    @property
    def figure(self) -> Figure | None:
        if self.value is None:
            return None
        return Figure(self.value, self.lower_bound, self.estimate)


class WeightedMean(msgspec.Struct):
    """A weighted mean leaves out the samples whose value or weight is unknown."""

    total: float = 0
    weight: float = 0
    estimate: bool = False

    def add(self, sample: Figure | None, weight: Figure | None) -> None:
        if sample is None or weight is None:
            return
        self.total += sample.value * weight.value
        self.weight += weight.value
        self.estimate |= sample.estimate

    @property
    def figure(self) -> Figure | None:
        if not self.weight:
            return None
        return Figure(self.total / self.weight, estimate=self.estimate)


class Samples:
    """This keeps every known value, in 8 bytes each, so that percentiles are exact."""

    __slots__ = ("_estimate", "_lower_bound", "_values")

    def __init__(self) -> None:
        self._values = array("d")
        self._lower_bound = False
        self._estimate = False

    def __len__(self) -> int:
        return len(self._values)

    def add(self, sample: Figure | None) -> None:
        if sample is None:
            return
        self._values.append(sample.value)
        self._lower_bound |= sample.lower_bound
        self._estimate |= sample.estimate

    @property
    def total(self) -> Figure | None:
        if not self._values:
            return None
        return self._figure(sum(self._values))

    @property
    def mean(self) -> Figure | None:
        if not self._values:
            return None
        return self._figure(sum(self._values) / len(self._values))

    def percentile(self, percent: int) -> Figure | None:
        """Return a percentile, interpolated between the two nearest values as NumPy and spreadsheets do."""
        if not self._values:
            return None
        ordered = sorted(self._values)
        index, hundredths = divmod((len(ordered) - 1) * percent, 100)
        value = ordered[index]
        if hundredths:
            value += (ordered[index + 1] - value) * hundredths / 100
        return self._figure(value)

    def _figure(self, value: float) -> Figure:
        return Figure(value, self._lower_bound, self._estimate)


def figure_text(figure: Figure | None, as_text: Callable[[float], str], glyphs: Glyphs = UNICODE) -> str:
    """Format a figure with the marks of an estimate and of a lower bound. An unknown one gives empty text."""
    if figure is None:
        return ""
    text = as_text(figure.value)
    if figure.estimate:
        text = f"~{text}"
    return glyphs.at_least + text if figure.lower_bound else text


def figures_as_json(figures: Mapping[str, Figure | None]) -> dict[str, Any]:
    """Return the figures as plain numbers, with two lists that name the lower bounds and the estimates."""
    known = {name: figure for name, figure in figures.items() if figure is not None}
    record: dict[str, Any] = dict.fromkeys(figures)
    record |= {name: round(figure.value, COST_DIGITS) for name, figure in known.items()}
    record["lower_bounds"] = [name for name, figure in known.items() if figure.lower_bound]
    record["estimates"] = [name for name, figure in known.items() if figure.estimate]
    return record


def in_milliseconds(nanoseconds: Figure | None) -> Figure | None:
    if nanoseconds is None:
        return None
    return nanoseconds._replace(value=nanoseconds.value / MILLISECOND)


def ratio(part: float | None, whole: float | None) -> Figure | None:
    """Divide a part by its whole, if both are known and the whole is not zero."""
    if part is None or not whole:
        return None
    return Figure(part / whole)


def stated(span: Span, attribute: str, *, lower_bound: bool = False, estimate: bool = False) -> Figure | None:
    """Return the amount that a span states in an attribute, if it is a plausible one."""
    value = span.attributes.get(attribute)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_AMOUNT:
        return Figure(value, lower_bound, estimate)
    return None


def has_ended(span: Span) -> bool:
    """Tell whether the span's end is real. It is not for work that still runs, or whose end was never recorded."""
    return not span.outcome or span.outcome in _FINAL_OUTCOMES


def is_inferred(span: Span) -> bool:
    """Tell whether the span's times were inferred, or its start and end were paired by a guess."""
    return span.attributes.get(names.TIMING) == Timing.INFERRED or span.attributes.get(names.MATCH) == GUESS


def elapsed_ms(span: Span) -> Figure | None:
    """Return how long a span is known to have lasted, which is a lower bound if it has not ended."""
    if not span.timed:
        return None
    return Figure(span.duration_ns / MILLISECOND, lower_bound=not has_ended(span), estimate=is_inferred(span))


def duration_ms(span: Span) -> Figure | None:
    """Return how long a span lasted, if it has ended."""
    return elapsed_ms(span) if has_ended(span) else None
