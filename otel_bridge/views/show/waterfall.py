"""The waterfall draws a trace as a tree with time bars.

Below a heading, each row has three parts: a label, a bar and some columns of figures. When the terminal is narrow, the
bar shrinks first, then the columns of tokens go, then labels are cut, and the cost and the bar go last.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import NamedTuple

from rich.text import Text

from otel_bridge.model.intervals import Interval, covered
from otel_bridge.model.span import Kind, Span
from otel_bridge.views.cutting import cut_at_front, cut_line, wrap_parts
from otel_bridge.views.glyphs import NO_STEM, UNICODE, Glyphs
from otel_bridge.views.selection import Criteria
from otel_bridge.views.show.captions import FIGURE_TITLES, Caption, captions_of
from otel_bridge.views.show.folding import Fold, Outline, Row
from otel_bridge.views.show.heading import Heading, heading_of
from otel_bridge.views.text import escape_controls
from otel_bridge.views.traces import Trace

_COLOURS: dict[str, str] = {
    Kind.ROUND: "blue",
    Kind.AGENT: "blue",
    Kind.MODEL: "green",
    Kind.MESSAGE: "green",
    Kind.TOOL: "cyan",
    Kind.WAIT: "yellow",
    Kind.HOOK: "magenta",
}
_MAX_INDENT_LEVELS = 12  # These take 36 cells, which is nearly half of a terminal of 80.
_MIN_LABEL_WIDTH = 24  # This holds a branch and a model's name.
_GOOD_LABEL_WIDTH = 44  # This holds a tool's name and enough of a command or a path to know it.
# Each of these columns goes, in this order, if labels would be narrower than its number.
_COLUMNS_TO_DROP = (("out", _GOOD_LABEL_WIDTH), ("in", _GOOD_LABEL_WIDTH - 4), ("cost", _MIN_LABEL_WIDTH))
_MIN_BAR_WIDTH = 8  # A narrower bar says too little to be worth its room.
_MAX_BAR_WIDTH = 60  # With a wider bar, the eye loses the line between a label and its figures.
_MIN_PATH_WIDTH = 6


class _Layout(NamedTuple):
    """A layout divides the width of the terminal among the parts of a line."""

    label_width: int
    bar_width: int  # It is 0 if no bars are drawn.
    columns: dict[str, list[str]]  # Each has its title first, and then a cell for each row.


class Waterfall:
    """A waterfall draws traces for a terminal of a given width. Unless `expand` is set, it folds long ones."""

    def __init__(
        self, width: int, glyphs: Glyphs = UNICODE, zone: tzinfo | None = None, *, expand: bool = False
    ) -> None:
        self._width = width
        self._glyphs = glyphs
        self._zone = zone
        self._expand = expand

    def lines(self, trace: Trace, criteria: Criteria, now_ns: int) -> Iterator[Text]:
        """Yield the lines of a trace. The spans that the criteria ask for are never folded away."""
        for line in self._whole_lines(trace, criteria, now_ns):
            yield cut_line(line, self._width, self._glyphs)

    def _whole_lines(self, trace: Trace, criteria: Criteria, now_ns: int) -> Iterator[Text]:
        captions = captions_of(trace.without_remainders(), now_ns)
        heading = heading_of(trace, captions, self._zone)
        yield from self._heading(heading)

        outline = Outline(captions)
        if self._expand:
            rows = outline.all_rows()
        else:
            rows = outline.folded_rows(lambda span: bool(criteria) and criteria.matches(span))
        if rows:  # Every span of a damaged file can claim a parent among the others.
            yield from self._tree(rows, criteria.is_named_call)

        if folded := sum(len(row.item.members) for row in rows if isinstance(row.item, Fold)):
            yield Text(f"{folded:,} of {len(captions):,} spans are folded; --expand shows all", "dim")
        for remainder in heading.remainders:
            yield Text(escape_controls(remainder), "dim")

    def _heading(self, heading: Heading) -> Iterator[Text]:
        for line in wrap_parts(heading.place, self._width, self._glyphs):
            yield Text(line, "bold")
        if heading.prompt:
            yield Text(f"> {escape_controls(heading.prompt)}")
        for line in wrap_parts(heading.counts, self._width, self._glyphs):
            yield Text(line, "dim")
        for note in heading.notes:
            yield Text(escape_controls(note), "dim")

    def _tree(self, rows: Sequence[Row], is_selected: Callable[[Span], bool]) -> Iterator[Text]:
        intervals = [row.item.interval for row in rows if row.item.interval]
        widest_label = max(self._label(row, is_selected, room=None).cell_len for row in rows)
        layout = self._layout(rows, widest_label, has_times=bool(intervals))
        axis = _time_axis(rows)

        yield _column_titles(layout)
        for number, row in enumerate(rows, start=1):
            line = cut_line(self._label(row, is_selected, layout.label_width), layout.label_width, self._glyphs)
            line.pad_right(layout.label_width - line.cell_len)
            if layout.bar_width:
                line.append(" ")
                line.append_text(self._bar(row.item, axis, layout.bar_width))
            for column in layout.columns.values():
                line.append(f" {column[number]}")
            line.rstrip()
            yield line
            yield from self._alerts(row)

    def _layout(self, rows: Sequence[Row], widest_label: int, *, has_times: bool) -> _Layout:
        columns = self._columns(rows)
        for title, label_width in _COLUMNS_TO_DROP:
            if self._room_beside(columns) < min(widest_label, label_width) + 1 + _MIN_BAR_WIDTH:
                columns.pop(title, None)

        room = self._room_beside(columns)
        width_without_bars = min(widest_label, max(room, 1))

        # Beside a bar, labels get two thirds of the room, or more where that is too little to read them.
        readable_width = min(_GOOD_LABEL_WIDTH, room - 1 - _MIN_BAR_WIDTH)
        label_width = min(width_without_bars, max(room * 2 // 3, readable_width, _MIN_LABEL_WIDTH))
        bar_width = min(room - label_width - 1, _MAX_BAR_WIDTH)
        if bar_width >= _MIN_BAR_WIDTH and has_times:
            return _Layout(label_width, bar_width, columns)
        return _Layout(width_without_bars, 0, columns)

    def _room_beside(self, columns: dict[str, list[str]]) -> int:
        """Return the width that these columns leave for the label and the bar."""
        return self._width - sum(len(column[0]) + 1 for column in columns.values())

    def _columns(self, rows: Sequence[Row]) -> dict[str, list[str]]:
        """Return the columns that hold any figure, aligned to the right and each with its title first."""
        figures = [row.item.texts(self._glyphs) for row in rows]
        columns = {}
        for index, title in enumerate(FIGURE_TITLES):
            cells = [texts[index] for texts in figures]
            if any(cells):
                column = [title, *cells]
                width = max(len(cell) for cell in column) + 1
                columns[title] = [cell.rjust(width) for cell in column]
        return columns

    def _label(self, row: Row, is_selected: Callable[[Span], bool], room: int | None) -> Text:
        """Return a row's label. If it has a path that does not fit into `room`, that is cut at the front."""
        item = row.item
        label = Text()
        if row.siblings_follow:
            *above, has_next = row.siblings_follow
            branch = self._glyphs.branch if has_next else self._glyphs.last_branch
            label.append(self._stems(above) + branch, "dim")

        if isinstance(item, Fold):
            label.append(f"{self._glyphs.fold} ", "dim")
            if fold_marks := item.marks:
                label.append(f"({', '.join(fold_marks)}) ", "yellow")
            return label.append(escape_controls(item.contents), "dim")

        marks = list(item.marks)
        style = _colour(item)
        if is_selected(item.span):
            marks.append("selected")
            style += " reverse"
        label.append(escape_controls(item.name), style)
        if marks:
            label.append(f" ({escape_controls(', '.join(marks))})", "yellow")

        # A root's summary is its prompt, which the heading shows.
        if item.summary and row.siblings_follow:
            label.append("  ")
            summary = escape_controls(item.summary)
            if item.summary_is_path and room is not None:
                summary = cut_at_front(summary, max(room - label.cell_len, _MIN_PATH_WIDTH), self._glyphs)
            label.append(summary, "dim")
        return label

    def _alerts(self, row: Row) -> Iterator[Text]:
        """Yield the lines below a span that say why it failed, and what it lost of its cache."""
        if isinstance(row.item, Fold):
            return
        stems = (self._stems([*row.siblings_follow, row.has_children]), "dim")
        if row.item.failure:
            yield Text.assemble(stems, (f"{self._glyphs.failure} {escape_controls(row.item.failure)}", "red"))
        if row.item.cache_break:
            yield Text.assemble(stems, (f"! {row.item.cache_break}", "yellow"))

    def _stems(self, siblings_follow: Sequence[bool]) -> str:
        levels = siblings_follow[-_MAX_INDENT_LEVELS:]
        return "".join(self._glyphs.stem if has_next else NO_STEM for has_next in levels)

    def _bar(self, item: Caption | Fold, axis: Interval, width: int) -> Text:
        """Return a row's bar, which is shaded where the row mostly waited for a person."""
        if item.interval is None:
            return Text(" " * width)

        start_ns, end_ns = item.interval
        ns_per_cell = max(axis[1] - axis[0], 1) / width
        left = min(round((start_ns - axis[0]) / ns_per_cell), width - 1)
        right = min(round((end_ns - axis[0]) / ns_per_cell), width)
        waits = item.waits

        bar = Text(" " * left)
        if right <= left:
            bar.append(self._glyphs.thin_bar, _colour(item))
        for cell in range(left, right):
            from_ns = max(axis[0] + int(cell * ns_per_cell), start_ns)
            until_ns = min(axis[0] + int((cell + 1) * ns_per_cell), end_ns)
            if covered(waits, from_ns, until_ns) * 2 > until_ns - from_ns:
                bar.append(self._glyphs.waiting_bar, _COLOURS[Kind.WAIT])
            else:
                bar.append(self._glyphs.bar, _colour(item))
        bar.pad_right(width - len(bar))
        return bar


def _time_axis(rows: Sequence[Row]) -> Interval:
    """Return the time that the full width of a bar stands for."""
    intervals = [row.item.interval for row in rows if row.item.interval]
    for row in rows:
        # A span of unknown time still has a length if it encloses spans whose times are known.
        if isinstance(row.item, Caption) and row.item.span.duration_ns:
            intervals.append((row.item.span.start_ns, row.item.span.end_ns))
    return min((each[0] for each in intervals), default=0), max((each[1] for each in intervals), default=0)


def _column_titles(layout: _Layout) -> Text:
    indent = layout.label_width
    if layout.bar_width:
        indent += 1 + layout.bar_width
    titles = "".join(f" {column[0]}" for column in layout.columns.values())
    return Text(" " * indent + titles, "dim")


def _colour(item: Caption | Fold) -> str:
    if isinstance(item, Fold):
        return "dim"
    if item.span.failed:
        return "red"
    return _COLOURS.get(item.span.kind, "default")
