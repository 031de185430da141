"""A caption has the words and the figures for one span, apart from how they are drawn."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from otel_bridge.model import names
from otel_bridge.model.intervals import Interval, covered
from otel_bridge.model.span import GUESS, RUN_TOTAL, Kind, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.glyphs import UNICODE, Glyphs
from otel_bridge.views.paths import PathShortener, is_path
from otel_bridge.views.report.figures import Figure, figure_text, stated
from otel_bridge.views.report.models import cost_of
from otel_bridge.views.text import compact, counted, dollars, duration, name_subject
from otel_bridge.views.traces import Trace

_FEWEST_REPEATS_MENTIONED = 3  # `explain` calls it a loop from here on.


FIGURE_TITLES = ("time", "waited", "in", "out", "cost")  # These head the fields of `FigureTexts`.


class FigureTexts(NamedTuple):
    """These are a span's figures as text, with their marks. A figure that the span lacks is empty."""

    time: str
    waited: str
    input_tokens: str
    output_tokens: str
    cost: str


class Caption(msgspec.Struct, frozen=True):
    """Says what a span did, and what it took. Its text comes from the input, and is not escaped."""

    span: Span
    name: str
    summary: str  # Its paths are relative to the project.
    summary_is_path: bool  # If it must be cut, it is cut at the front.
    marks: Sequence[str]  # Each is a few words on something unusual, such as `running` or `2 retries`.
    failure: str  # This says why the span failed, if it did.
    cache_break: str  # This says what a model call lost and why, if it did.
    interval: Interval | None  # Its bar covers this. Running work lasts until now.
    waits: Sequence[Interval]  # At these times, the span or one below it waited for a person.
    time_ns: Figure | None  # This leaves out the waits, which are not the work's own time.
    waiting_ns: Figure | None
    input_tokens: Figure | None  # These three are the totals of a round or an agent, or else the span's own.
    output_tokens: Figure | None
    cost_usd: Figure | None

    @property
    def duration_ns(self) -> Figure | None:
        """This is the span's whole length, with its waits."""
        if self.interval is None:
            return None
        return Figure(self.interval[1] - self.interval[0], estimate=_is_inferred(self.span))

    def texts(self, glyphs: Glyphs = UNICODE) -> FigureTexts:
        is_wait = self.span.kind == Kind.WAIT
        return FigureTexts(
            figure_text(self.time_ns, duration, glyphs) or ("" if is_wait else "?"),
            figure_text(self.waiting_ns, duration, glyphs) or ("?" if is_wait else ""),
            figure_text(self.input_tokens, compact, glyphs),
            figure_text(self.output_tokens, compact, glyphs),
            figure_text(self.cost_usd, dollars, glyphs),
        )


def captions_of(trace: Trace, now_ns: int) -> dict[bytes, Caption]:
    """Return the caption of each span by the span's id, with every parent before its children."""
    spans = [row.span for row in trace.walk()]
    running_until_ns = now_ns if trace.has_times and trace.may_be_running(now_ns) else None
    intervals = {span.span_id: _interval(span, running_until_ns) for span in spans}
    paths = PathShortener(spans[0].directory if spans else "")

    waits: defaultdict[bytes, list[Span]] = defaultdict(list)
    for span in reversed(spans):
        if span.kind == Kind.WAIT:
            waits[span.parent_id].append(span)
        elif names.BACKGROUND not in span.attributes:  # Nobody is held up by an agent in the background.
            waits[span.parent_id] += waits[span.span_id]

    return {span.span_id: _caption(span, waits[span.span_id], intervals, paths) for span in spans}


def describe_cache_break(span: Span) -> str:
    """Say what a model call paid for again and why, or return empty text if its cache held."""
    lost_tokens = stated(span, names.CACHE_LOST_TOKENS)
    if lost_tokens is None:
        return ""

    words = f"cache break: {compact(lost_tokens.value)} tokens"
    if extra_cost := stated(span, names.CACHE_EXTRA_COST):
        words += f", {dollars(extra_cost.value)} extra"
    cause = span.attributes.get(names.CACHE_BREAK_CAUSE)
    idle_ms = stated(span, names.CACHE_IDLE_MS)
    if cause == "idle" and idle_ms:
        return f"{words}, after {duration(idle_ms.value * MILLISECOND)} idle"
    if cause == "model_change":
        return f"{words}, after a change of model"
    return words


def _caption(
    span: Span, waits: Sequence[Span], intervals: Mapping[bytes, Interval | None], paths: PathShortener
) -> Caption:
    """Return the caption of a span that was held up by these waits, which lie at any depth below it."""
    interval = intervals[span.span_id]
    wait_intervals = [known for wait in waits if (known := intervals[wait.span_id])]
    marks = list(_marks(span))
    if len(wait_intervals) < len(waits) and span.kind == Kind.TOOL:
        marks.append("includes a wait")

    time_ns = None
    waiting_ns = None
    if interval is not None:
        time_ns = Figure(interval[1] - interval[0], estimate=_is_inferred(span))
        if span.kind == Kind.WAIT:
            waiting_ns = time_ns
            time_ns = None
        elif waited_ns := covered(wait_intervals, *interval):
            is_lower_bound = len(wait_intervals) < len(waits)
            waiting_ns = Figure(waited_ns, is_lower_bound, estimate=any(map(_is_inferred, waits)))
            time_ns = Figure(time_ns.value - waited_ns, estimate=time_ns.estimate or waiting_ns.estimate)

    summary = str(span.attributes.get(names.SUMMARY, ""))
    is_command = names.EXECUTABLE in span.attributes or span.kind == Kind.HOOK
    is_lower_bound = names.OUTPUT_IS_LOWER_BOUND in span.attributes
    total_cost = stated(span, names.TOTAL_COST, lower_bound=is_lower_bound or names.UNPRICED_CALLS in span.attributes)
    return Caption(
        span,
        name=_display_name(span),
        summary=summary if span.is_root else paths.shorten(summary),
        summary_is_path=not is_command and is_path(summary),
        marks=marks,
        failure=paths.shorten(_failure(span)),
        cache_break=describe_cache_break(span),
        interval=interval,
        waits=[interval] if interval and span.kind == Kind.WAIT else wait_intervals,
        time_ns=time_ns,
        waiting_ns=waiting_ns,
        input_tokens=stated(span, names.TOTAL_INPUT_TOKENS) or stated(span, names.INPUT_TOKENS),
        output_tokens=stated(span, names.TOTAL_OUTPUT_TOKENS, lower_bound=is_lower_bound)
        or stated(span, names.OUTPUT_TOKENS, lower_bound=is_lower_bound),
        cost_usd=total_cost or cost_of(span),
    )


def _interval(span: Span, running_until_ns: int | None) -> Interval | None:
    """Return when a span began and ended. In a trace with times, running work lacks only its end."""
    if span.outcome == Outcome.RUNNING and running_until_ns is not None:
        return span.start_ns, max(span.end_ns, running_until_ns)
    return (span.start_ns, span.end_ns) if span.timed else None


def _is_inferred(span: Span) -> bool:
    return span.attributes.get(names.TIMING) in (Timing.INFERRED, Timing.UNKNOWN)


def _display_name(span: Span) -> str:
    if span.kind == Kind.TOOL:
        return name_subject(span) or span.name
    return span.name.replace("invoke_agent", "agent", 1)


def _failure(span: Span) -> str:
    if not span.failed:
        return ""
    parts = [str(span.attributes[names.ERROR_TYPE]), span.error]
    return ": ".join(part for part in parts if part) or "failed"


def _marks(span: Span) -> Iterator[str]:
    """Yield what is unusual about a span, apart from a failure and a cache break."""
    if not span.failed and span.outcome not in ("", Outcome.OK):
        yield span.outcome
    if span.attributes.get(names.PURPOSE) == "advisor":
        yield "advisor"
    if span.attributes.get(names.PURPOSE) == RUN_TOTAL:
        yield "total of the run"
    if span.attributes.get(names.BACKGROUND):
        yield "background"
    if span.attributes.get(names.MATCH) == GUESS:
        yield "guessed pairing"
    if (retries := stated(span, names.RETRIES)) and retries.value:
        yield "1 retry" if retries.value == 1 else f"{retries.value:.0f} retries"
    if (repeats := stated(span, names.SAME_RESULTS)) and repeats.value >= _FEWEST_REPEATS_MENTIONED:
        yield f"same result {counted(int(repeats.value), 'time')}"
    before = stated(span, names.TOKENS_BEFORE)
    after = stated(span, names.TOKENS_AFTER)
    if before and after:
        yield f"{compact(before.value)} to {compact(after.value)} tokens"
    elif before:
        yield f"of {compact(before.value)} tokens"
