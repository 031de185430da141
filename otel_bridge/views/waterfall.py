"""The waterfall draws a trace as a tree with time bars.

Below a heading, each span has one line with three parts: a label, a bar and some columns of figures. When the terminal
is narrow, labels are cut first, then the columns go from the right, and the bars go last.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import NamedTuple

from rich.text import Text

from otel_bridge.model import names
from otel_bridge.model.span import GUESS, Kind, Outcome, Span, Timing
from otel_bridge.views.glyphs import NO_STEM, UNICODE, Glyphs
from otel_bridge.views.remainders import describe_remainder
from otel_bridge.views.text import clock, compact, counted, dollars, duration, escape_controls, name_subject, short_id
from otel_bridge.views.traces import Trace, TreeRow

_COLOURS: dict[str, str] = {
    Kind.ROUND: "blue",
    Kind.AGENT: "blue",
    Kind.MODEL: "green",
    Kind.MESSAGE: "green",
    Kind.TOOL: "cyan",
    Kind.WAIT: "yellow",
    Kind.HOOK: "magenta",
}
_COLUMN_TITLES = ("time", "in", "out", "cost")
_MAX_INDENT_LEVELS = 12  # These take 36 cells, which is nearly half of a terminal of 80.
_MIN_LABEL_WIDTH = 24  # This holds a branch and a model's name.
_MIN_BAR_WIDTH = 8  # A narrower bar says too little to be worth its room.
_MAX_BAR_WIDTH = 60  # With a wider bar, the eye loses the line between a label and its figures.


class _Layout(NamedTuple):
    """A layout divides the width of the terminal among the parts of a line."""

    label_width: int
    bar_width: int  # It is 0 if no bars are drawn.
    columns: list[list[str]]  # Each has its title first, and then a cell for each span.


class _TimeAxis(NamedTuple):
    """The axis is the time that the full width of a bar stands for."""

    start_ns: int
    end_ns: int


class Waterfall:
    """A waterfall draws traces for a terminal of a given width."""

    def __init__(self, width: int, glyphs: Glyphs = UNICODE, zone: tzinfo | None = None) -> None:
        self._width = width
        self._glyphs = glyphs
        self._zone = zone

    def lines(self, trace: Trace, is_selected: Callable[[Span], bool] = lambda span: False) -> Iterator[Text]:
        """Yield the lines of a trace. The spans for which `is_selected` is true are highlighted."""
        for line in self._heading(trace):
            yield self._truncate(line, self._width)
        # A remainder stands below the tree, since it is the session's and is not in the round's figures.
        work = Trace({span_id: span for span_id, span in trace.spans.items() if not span.is_remainder})
        for line in self._tree(work, is_selected):
            yield self._truncate(line, self._width)
        for span in trace.spans.values():
            if span.is_remainder:
                yield self._truncate(Text(escape_controls(describe_remainder(span)), "dim"), self._width)

    def _heading(self, trace: Trace) -> Iterator[Text]:
        dot = f" {self._glyphs.dot} "
        yield Text(escape_controls(dot.join(self._when_and_where(trace))), "bold")
        if prompt := trace.root.attributes.get(names.SUMMARY):
            yield Text(f"> {escape_controls(prompt)}")
        yield Text(dot.join(_id_and_counts(trace)), "dim")
        if models := _unpriced_models(trace):
            yield Text(f"no price known for {escape_controls(', '.join(models))}", "dim")

    def _when_and_where(self, trace: Trace) -> Iterator[str]:
        root = trace.root
        yield clock(root.start_ns, self._zone) if trace.has_times else "no times recorded"
        if project := root.attributes.get(names.PROJECT):
            yield str(project)
        if branch := root.attributes.get(names.BRANCH):
            yield str(branch)
        if turn := root.attributes.get(names.TURN):
            yield f"round {turn}"
        if root.session:
            yield f"session {short_id(root.session)}"

    def _tree(self, trace: Trace, is_selected: Callable[[Span], bool]) -> Iterator[Text]:
        rows = list(trace.walk())
        if not rows:
            return  # Every span of a damaged file can claim a parent among the others.
        spans = [row.span for row in rows]
        labels = [self._label(row, is_selected(row.span)) for row in rows]
        parent_ids = {span.parent_id for span in spans}
        layout = self._layout(spans, labels)
        axis = _time_axis(spans)

        yield _column_titles(layout)
        for number, (row, label) in enumerate(zip(rows, labels, strict=True), start=1):
            line = self._truncate(label, layout.label_width)
            line.pad_right(layout.label_width - line.cell_len)
            if layout.bar_width:
                line.append(" ")
                line.append_text(self._bar(row.span, axis, layout.bar_width))
            for column in layout.columns:
                line.append(f" {column[number]}")
            line.rstrip()
            yield line

            if row.span.failed:
                yield self._failure(row, has_children=row.span.span_id in parent_ids)

    def _layout(self, spans: Sequence[Span], labels: Sequence[Text]) -> _Layout:
        columns = self._columns(spans)
        while len(columns) > 1 and self._room_beside(columns) < _MIN_LABEL_WIDTH + 1 + _MIN_BAR_WIDTH:
            columns.pop()

        room = self._room_beside(columns)
        widest_label = max(label.cell_len for label in labels)
        width_without_bars = min(widest_label, max(room, 1))

        # Beside a bar, labels get at most two thirds of the room.
        label_width = min(width_without_bars, max(room * 2 // 3, _MIN_LABEL_WIDTH))
        bar_width = min(room - label_width - 1, _MAX_BAR_WIDTH)
        if bar_width >= _MIN_BAR_WIDTH and any(span.timed for span in spans):
            return _Layout(label_width, bar_width, columns)
        return _Layout(width_without_bars, 0, columns)

    def _room_beside(self, columns: list[list[str]]) -> int:
        """Return the width that these columns leave for the label and the bar."""
        return self._width - sum(len(column[0]) + 1 for column in columns)

    def _label(self, row: TreeRow, is_selected: bool) -> Text:
        span = row.span
        label = Text()
        if row.depth:
            *above, has_next = row.siblings_follow
            branch = self._glyphs.branch if has_next else self._glyphs.last_branch
            label.append(self._stems(above) + branch, "dim")

        style = f"{_colour(span)} reverse" if is_selected else _colour(span)
        label.append(escape_controls(_display_name(span)), style)

        notes = list(_notes(span))
        if is_selected:
            notes.append("selected")
        if notes:
            label.append(f" ({escape_controls(', '.join(notes))})", "yellow")

        # A root's summary is its prompt, which the heading shows.
        summary = span.attributes.get(names.SUMMARY)
        if summary and row.depth:
            label.append(f"  {escape_controls(summary)}", "dim")
        return label

    def _failure(self, row: TreeRow, has_children: bool) -> Text:
        """Return the line below a failed span, which says why it failed."""
        parts = [str(row.span.attributes[names.ERROR_TYPE]), row.span.error]
        reason = ": ".join(part for part in parts if part)
        stems = self._stems([*row.siblings_follow, has_children])
        return Text.assemble((stems, "dim"), (f"{self._glyphs.failure} {escape_controls(reason)}", "red"))

    def _stems(self, siblings_follow: Sequence[bool]) -> str:
        levels = siblings_follow[-_MAX_INDENT_LEVELS:]
        return "".join(self._glyphs.stem if has_next else NO_STEM for has_next in levels)

    def _columns(self, spans: Sequence[Span]) -> list[list[str]]:
        """Return the columns that hold any figure, aligned to the right and each with its title first."""
        figures = [self._figures(span) for span in spans]
        columns = []
        for index, title in enumerate(_COLUMN_TITLES):
            cells = [row[index] for row in figures]
            if any(cells):
                column = [title, *cells]
                width = max(len(cell) for cell in column) + 1
                columns.append([cell.rjust(width) for cell in column])
        return columns

    def _figures(self, span: Span) -> tuple[str, str, str, str]:
        """Return the span's cell for each of the columns."""
        input_tokens = _total_or_own(span, names.TOTAL_INPUT_TOKENS, names.INPUT_TOKENS)
        output_tokens = _total_or_own(span, names.TOTAL_OUTPUT_TOKENS, names.OUTPUT_TOKENS)
        cost = _total_or_own(span, names.TOTAL_COST, names.COST)
        output_is_lower_bound = names.OUTPUT_IS_LOWER_BOUND in span.attributes
        cost_is_lower_bound = output_is_lower_bound or names.UNPRICED_CALLS in span.attributes
        return (
            _time_cell(span),
            self._cell(input_tokens, compact, is_lower_bound=False),
            self._cell(output_tokens, compact, is_lower_bound=output_is_lower_bound),
            self._cell(cost, dollars, is_lower_bound=cost_is_lower_bound),
        )

    def _cell(self, value: float | None, as_text: Callable[[float], str], *, is_lower_bound: bool) -> str:
        if value is None:
            return ""
        if is_lower_bound:
            return self._glyphs.at_least + as_text(value)
        return as_text(value)

    def _bar(self, span: Span, axis: _TimeAxis, width: int) -> Text:
        if not span.timed:
            return Text(" " * width)

        cells_per_ns = width / max(axis.end_ns - axis.start_ns, 1)
        left = min(round((span.start_ns - axis.start_ns) * cells_per_ns), width - 1)
        right = min(round((span.end_ns - axis.start_ns) * cells_per_ns), width)
        bar = self._glyphs.bar * (right - left) if right > left else self._glyphs.thin_bar
        return Text.assemble(" " * left, (bar, _colour(span)), " " * (width - left - len(bar)))

    def _truncate(self, line: Text, width: int) -> Text:
        """Cut the line in place if it is too wide, and return it."""
        if line.cell_len > width:
            line.truncate(max(width - 1, 0))
            line.append(self._glyphs.ellipsis, "dim")
        return line


def _id_and_counts(trace: Trace) -> Iterator[str]:
    spans = trace.spans.values()
    yield f"trace {trace.root.trace_id.hex()}"
    if model_calls := sum(span.kind == Kind.MODEL and not span.is_remainder for span in spans):
        yield counted(model_calls, "model call")
    if tool_calls := sum(span.kind == Kind.TOOL for span in spans):
        yield counted(tool_calls, "tool call")
    if failures := sum(span.failed for span in spans):
        yield f"{failures} failed"


def _unpriced_models(trace: Trace) -> list[str]:
    models = set()
    for span in trace.spans.values():
        if span.kind == Kind.MODEL and names.INPUT_TOKENS in span.attributes and span.number(names.COST) is None:
            models.add(name_subject(span) or span.name)
    return sorted(models)


def _time_axis(spans: Sequence[Span]) -> _TimeAxis:
    # A span of unknown time still has a length if it encloses spans whose times are known.
    placed = [span for span in spans if span.timed or span.duration_ns]
    start_ns = min((span.start_ns for span in placed), default=0)
    end_ns = max((span.end_ns for span in placed), default=0)
    return _TimeAxis(start_ns, end_ns)


def _column_titles(layout: _Layout) -> Text:
    indent = layout.label_width
    if layout.bar_width:
        indent += 1 + layout.bar_width
    titles = "".join(f" {column[0]}" for column in layout.columns)
    return Text(" " * indent + titles, "dim")


def _display_name(span: Span) -> str:
    if span.kind == Kind.TOOL:
        return name_subject(span) or span.name
    return span.name.replace("invoke_agent", "agent", 1)


def _colour(span: Span) -> str:
    if span.failed:
        return "red"
    return _COLOURS.get(span.kind, "default")


def _notes(span: Span) -> Iterator[str]:
    """Yield what is unusual about a span. A failure is left out, since it gets a line of its own."""
    if not span.failed and span.outcome not in ("", Outcome.OK):
        yield span.outcome
    if span.attributes.get(names.PURPOSE) == "advisor":
        yield "advisor"
    if span.attributes.get(names.BACKGROUND):
        yield "background"
    if span.attributes.get(names.MATCH) == GUESS:
        yield "guessed pairing"
    if retries := span.number(names.RETRIES):
        yield "1 retry" if retries == 1 else f"{retries:.0f} retries"


def _time_cell(span: Span) -> str:
    if not span.timed:
        return "?"
    if span.attributes.get(names.TIMING) == Timing.INFERRED:
        return f"~{duration(span.duration_ns)}"
    return duration(span.duration_ns)


def _total_or_own(span: Span, total_name: str, own_name: str) -> float | None:
    """Return the total that a round or an agent states, or else a model call's own figure."""
    if total_name in span.attributes:
        return span.number(total_name)
    return span.number(own_name)
