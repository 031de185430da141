"""A trace as a tree with time bars."""

from collections.abc import Callable, Iterator
from datetime import tzinfo

from rich.text import Text

from otel_bridge.model import names
from otel_bridge.model.span import GUESS, Kind, Outcome, Span, Timing
from otel_bridge.views.glyphs import UNICODE, Glyphs
from otel_bridge.views.text import clock, compact, counted, dollars, duration, escape_controls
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
_DEEPEST_INDENT = 12
_NARROWEST_NAME = 24
_NARROWEST_BAR = 8
_WIDEST_BAR = 60


class Waterfall:
    def __init__(self, width: int, glyphs: Glyphs = UNICODE, zone: tzinfo | None = None) -> None:
        self._width = width
        self._glyphs = glyphs
        self._zone = zone

    def lines(self, trace: Trace, is_picked: Callable[[Span], bool] = lambda span: False) -> Iterator[Text]:
        rows = list(trace.walk())
        yield from (self._fitted(line, self._width) for line in self._heading(trace))
        labels = [self._label(span, more, is_picked(span)) for span, more in rows]
        columns = self._columns([span for span, _ in rows])
        room = self._width - sum(len(column[0]) + 1 for column in columns)
        while len(columns) > 1 and room < _NARROWEST_NAME + _NARROWEST_BAR + 1:
            room += len(columns.pop()[0]) + 1
        name_width = min(max(label.cell_len for label in labels), max(room * 2 // 3, _NARROWEST_NAME), max(room, 1))
        bar_width = min(room - name_width - 1, _WIDEST_BAR)
        timed = [span for span, _ in rows if span.timed or span.duration_ns]
        start_ns = min((s.start_ns for s in timed), default=0)
        end_ns = max((s.end_ns for s in timed), default=0)
        if bar_width < _NARROWEST_BAR or not any(span.timed for span in timed):
            name_width = min(max(label.cell_len for label in labels), max(room, 1))
            bar_width = 0
        indent = " " * (name_width + (bar_width and bar_width + 1))
        yield self._fitted(Text(" ".join([indent, *(column[0] for column in columns)]), "dim"), self._width)
        for index, ((span, more), label) in enumerate(zip(rows, labels, strict=True), 1):
            line = self._fitted(label, name_width)
            line.pad_right(name_width - line.cell_len)
            if bar_width:
                line.append_text(Text(" ") + self._bar(span, start_ns, end_ns, bar_width))
            line.append(" " + " ".join(column[index] for column in columns))
            line.rstrip()
            yield self._fitted(line, self._width)
            if span.failed:
                has_children = index < len(rows) and len(rows[index][1]) > len(more)
                yield self._fitted(self._failure(span, (*more, has_children)), self._width)

    def _heading(self, trace: Trace) -> Iterator[Text]:
        root = trace.root
        spans = trace.spans.values()
        attributes = root.attributes
        dot = f" {self._glyphs.dot} "
        turn = attributes.get(names.TURN)
        where = [
            clock(root.start_ns, self._zone) if any(span.timed for span in spans) else "no times recorded",
            attributes.get(names.PROJECT),
            attributes.get(names.BRANCH),
            turn and f"round {turn}",
            root.session and f"session {root.session[:8]}",
        ]
        yield Text(dot.join(escape_controls(part) for part in where if part), "bold")
        if prompt := attributes.get(names.SUMMARY):
            yield Text(f"> {escape_controls(prompt)}")
        models = [span for span in spans if span.kind == Kind.MODEL]
        unpriced = sorted(
            {_subject(s) for s in models if names.INPUT_TOKENS in s.attributes and s.number(names.COST) is None}
        )
        tools = sum(s.kind == Kind.TOOL for s in spans)
        failures = sum(s.failed for s in spans)
        facts = [
            f"trace {root.trace_id.hex()}",
            models and counted(len(models), "model call"),
            tools and counted(tools, "tool call"),
            failures and f"{failures} failed",
        ]
        yield Text(dot.join(str(fact) for fact in facts if fact), "dim")
        if unpriced:
            yield Text(f"no price known for {escape_controls(', '.join(unpriced))}", "dim")

    def _label(self, span: Span, more: tuple[bool, ...], picked: bool) -> Text:
        glyphs = self._glyphs
        attributes = span.attributes
        label = Text()
        if more:
            label.append(self._stems(more[:-1]) + (glyphs.branch if more[-1] else glyphs.last_branch), "dim")
        name = _subject(span) if span.kind == Kind.TOOL else span.name.replace("invoke_agent", "agent", 1)
        colour = "red" if span.failed else _COLOURS.get(span.kind, "default")
        label.append(escape_controls(name), f"{colour} reverse" if picked else colour)
        retries = span.number(names.RETRIES)
        notes = (
            not span.failed and span.outcome not in ("", Outcome.OK) and span.outcome,
            attributes.get(names.BACKGROUND) and "background",
            attributes.get(names.MATCH) == GUESS and "guessed pairing",
            retries and f"{retries:.0f} {'retry' if retries == 1 else 'retries'}",
            picked and "selected",
        )
        if any(notes):
            label.append(f" ({escape_controls(', '.join(str(note) for note in notes if note))})", "yellow")
        if more and (summary := attributes.get(names.SUMMARY)):
            label.append(f"  {escape_controls(summary)}", "dim")
        return label

    def _failure(self, span: Span, more: tuple[bool, ...]) -> Text:
        reason = ": ".join(filter(None, (str(span.attributes[names.ERROR_TYPE]), span.error)))
        return Text.assemble((self._stems(more), "dim"), (f"{self._glyphs.failure} {escape_controls(reason)}", "red"))

    def _stems(self, more: tuple[bool, ...]) -> str:
        return "".join(self._glyphs.stem if goes_on else "   " for goes_on in more[-_DEEPEST_INDENT:])

    def _columns(self, spans: list[Span]) -> list[list[str]]:
        """Each with its title first, right-aligned, and only those that hold something."""
        cells = zip(("time", "in", "out", "cost"), *map(self._figures, spans), strict=True)
        filled = [column for column in cells if any(column[1:])]
        return [[cell.rjust(max(map(len, column)) + 1) for cell in column] for column in filled]

    def _figures(self, span: Span) -> tuple[str, str, str, str]:
        attributes = span.attributes
        at_least = self._glyphs.at_least
        took = ("~" if attributes.get(names.TIMING) == Timing.INFERRED else "") + duration(span.duration_ns)
        tokens_in, tokens_out, cost = (
            span.number(total if total in attributes else own)
            for own, total in (
                (names.INPUT_TOKENS, names.TOTAL_INPUT_TOKENS),
                (names.OUTPUT_TOKENS, names.TOTAL_OUTPUT_TOKENS),
                (names.COST, names.TOTAL_COST),
            )
        )
        is_low = names.OUTPUT_IS_LOWER_BOUND in attributes
        return (
            took if span.timed else "?",
            "" if tokens_in is None else compact(tokens_in),
            "" if tokens_out is None else at_least * is_low + compact(tokens_out),
            "" if cost is None else at_least * (is_low or names.UNPRICED_CALLS in attributes) + dollars(cost),
        )

    def _bar(self, span: Span, start_ns: int, end_ns: int, width: int) -> Text:
        scale = width / max(end_ns - start_ns, 1)
        left = max(min(round((span.start_ns - start_ns) * scale), width - 1), 0)
        length = min(round((span.end_ns - start_ns) * scale), width) - left
        bar = "" if not span.timed else self._glyphs.bar * length if length > 0 else self._glyphs.thin_bar
        colour = "red" if span.failed else _COLOURS.get(span.kind, "default")
        return Text.assemble(" " * left, (bar, colour), " " * (width - left - len(bar)))

    def _fitted(self, line: Text, width: int) -> Text:
        if line.cell_len > width:
            line.truncate(max(width - 1, 0))
            line.append(self._glyphs.ellipsis, "dim")
        return line


def _subject(span: Span) -> str:
    return span.name.partition(" ")[2] or span.name
