"""Numbers that know how sure they are. What is not known is None, never zero."""

from array import array
from dataclasses import dataclass
from typing import NamedTuple

from otel_bridge.model import names
from otel_bridge.model.span import GUESS, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND

_LARGEST = 1e18  # more is damage, and would overflow a sum
_ENDINGS = frozenset(Outcome) - {Outcome.UNFINISHED, Outcome.RUNNING}


class Figure(NamedTuple):
    value: float
    lower_bound: bool = False
    estimate: bool = False


@dataclass(slots=True)
class Sum:
    """Unknown until a part is known, and a lower bound once a part is not."""

    value: float | None = None
    lower_bound: bool = False
    estimate: bool = False

    def add(self, part: Figure | None) -> None:
        if part is None:
            self.lower_bound = True
        else:
            self.value = (self.value or 0) + part.value
            self.lower_bound |= part.lower_bound
            self.estimate |= part.estimate

    @property
    def figure(self) -> Figure | None:
        return None if self.value is None else Figure(self.value, self.lower_bound, self.estimate)


class Samples:
    """Keeps every value, in 8 bytes, so that percentiles are exact. Unknown values are left out."""

    __slots__ = ("_estimate", "_lower_bound", "_values")

    def __init__(self) -> None:
        self._values = array("d")
        self._lower_bound = self._estimate = False

    def __len__(self) -> int:
        return len(self._values)

    def add(self, sample: Figure | None) -> None:
        if sample is not None:
            self._values.append(sample.value)
            self._lower_bound |= sample.lower_bound
            self._estimate |= sample.estimate

    @property
    def total(self) -> Figure | None:
        return self._figure(sum(self._values)) if self else None

    @property
    def mean(self) -> Figure | None:
        return self._figure(sum(self._values) / len(self)) if self else None

    def percentile(self, percent: int) -> Figure | None:
        """Interpolated between the two nearest values, as NumPy and spreadsheets do."""
        if not self:
            return None
        ordered = sorted(self._values)
        below, rest = divmod((len(ordered) - 1) * percent, 100)
        step = ordered[below + 1] - ordered[below] if rest else 0
        return self._figure(ordered[below] + step * rest / 100)

    def _figure(self, value: float) -> Figure:
        return Figure(value, self._lower_bound, self._estimate)


def ratio(part: float | None, whole: float | None) -> Figure | None:
    return Figure(part / whole) if whole and part is not None else None


def stated(span: Span, name: str, *, lower_bound: bool = False, estimate: bool = False) -> Figure | None:
    """The attribute `name`, if it is an amount."""
    value = span.attributes.get(name)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _LARGEST:
        return Figure(value, lower_bound, estimate)
    return None


def has_ended(span: Span) -> bool:
    """Not so for work that still runs, or whose end was never recorded."""
    return not span.outcome or span.outcome in _ENDINGS


def is_inferred(span: Span) -> bool:
    return span.attributes.get(names.TIMING) == Timing.INFERRED or span.attributes.get(names.MATCH) == GUESS


def elapsed(span: Span) -> Figure | None:
    """In milliseconds. For a span without an end, as far as it is known to have got."""
    return Figure(span.duration_ns / MILLISECOND, not has_ended(span), is_inferred(span)) if span.timed else None


def duration(span: Span) -> Figure | None:
    """In milliseconds, from start to end."""
    return elapsed(span) if has_ended(span) else None
