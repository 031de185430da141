"""This module draws the list of sessions. In a narrow terminal, each prompt has a line of its own."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from otel_bridge.model.times import SECOND, to_datetime
from otel_bridge.views.cutting import cut_at_front, cut_line
from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.paths import is_path
from otel_bridge.views.report.figures import figure_text
from otel_bridge.views.sessions.activity import Activity, State
from otel_bridge.views.sessions.listing import SessionEntry
from otel_bridge.views.text import dollars, duration, escape_controls

_GAP = "  "
_LABELS = ("active", "session", "agent", "project")
_FIGURES = ("rounds", "time", "waited", "cost")
_NAMES = ("project", "agent")  # These are cut, in this order, until the columns fit.
_MAX_NAME_WIDTH = 24
_MIN_NAME_WIDTH = 11  # This holds the names of the agents.
_MIN_PROMPT_WIDTH = 36
_WORDS = {
    State.PERMISSION: "waiting for permission",
    State.APPROVAL: "waiting for approval",
    State.INPUT: "waiting for an answer",
    State.HOOK: "running a hook",
    State.TOOL: "running",
    State.COMPACTION: "compacting",
    State.MODEL: "waiting for the model",
}


class SessionsView:
    """Draws sessions for a terminal of a given width, as they stand at one moment."""

    def __init__(self, width: int, glyphs: Glyphs, zone: tzinfo | None, now_ns: int) -> None:
        self._width = width
        self._glyphs = glyphs
        self._zone = zone
        self._now_ns = now_ns

    def lines(self, sessions: Sequence[SessionEntry]) -> Iterator[Text]:
        for line in self._whole_lines(sessions):
            line.rstrip()
            yield cut_line(line, self._width, self._glyphs)

    def _whole_lines(self, sessions: Sequence[SessionEntry]) -> Iterator[Text]:
        rows = [self._cells(session) for session in sessions]
        widths = self._widths(rows)
        has_prompt_column = self._width - _total(widths) >= len(_GAP) + _MIN_PROMPT_WIDTH

        titles = self._aligned({title: title for title in widths}, widths)
        has_prompts = any(session.prompt for session in sessions)
        yield Text(f"{titles}{_GAP}first prompt" if has_prompt_column and has_prompts else titles, "dim")
        for session, row in zip(sessions, rows, strict=True):
            line = Text(self._aligned(row, widths), "bold" if session.activity else "")
            prompt = escape_controls(session.prompt)
            if has_prompt_column:
                line.append(_GAP + prompt, "dim")
            yield line
            if prompt and not has_prompt_column:
                yield Text(f"  > {prompt}", "dim")
            if session.activity:
                yield self._activity(session.activity)

    def _cells(self, session: SessionEntry) -> dict[str, str]:
        return {
            "active": "now" if session.activity else self._date(session.last_ns),
            "session": escape_controls(session.short_id) or "-",
            "agent": escape_controls(session.agent),
            "project": escape_controls(session.project) or "-",
            "rounds": f"{len(session.rounds):,}",
            "time": figure_text(session.time_ns, duration, self._glyphs) or "-",
            "waited": figure_text(session.waiting_ns, duration, self._glyphs),
            "cost": figure_text(session.cost_usd, dollars, self._glyphs) or "-",
        }

    def _date(self, time_ns: int) -> str:
        """Format a moment as `ls` does: with its time of day in this year, and with its year in another."""
        moment = to_datetime(time_ns).astimezone(self._zone)
        is_this_year = moment.year == to_datetime(self._now_ns).astimezone(self._zone).year
        return moment.strftime("%b %d %H:%M" if is_this_year else "%b %d  %Y")

    def _widths(self, rows: Sequence[dict[str, str]]) -> dict[str, int]:
        """Return the width of each column that is drawn, by its title."""
        widths = {}
        for title in _LABELS + _FIGURES:
            if widest := max(cell_len(row[title]) for row in rows):
                widths[title] = max(widest, len(title))
        for title in _NAMES:
            widths[title] = min(widths[title], _MAX_NAME_WIDTH)

        if _total(widths) > self._width:
            widths.pop("waited", None)
        for title in _NAMES:
            excess = max(_total(widths) - self._width, 0)
            widths[title] = max(widths[title] - excess, min(widths[title], _MIN_NAME_WIDTH))
        return widths

    def _aligned(self, row: dict[str, str], widths: dict[str, int]) -> str:
        cells = []
        for title, width in widths.items():
            if title in _FIGURES:
                cells.append(row[title].rjust(width))
            else:
                cells.append(set_cell_size(cut_line(Text(row[title]), width, self._glyphs).plain, width))
        return _GAP.join(cells)

    def _activity(self, activity: Activity) -> Text:
        words = _WORDS[activity.state]
        if activity.since_ns is not None:
            words += f" for {_elapsed(self._now_ns - activity.since_ns)}"
        if activity.subagent:
            words += f" in {activity.subagent}"
        if activity.others:
            words += f" (and {activity.others} more)"
        style = "bold yellow" if activity.state.needs_a_person else "green"
        line = Text.assemble((f"  {self._glyphs.arrow} {escape_controls(words)}", style))

        if activity.name:
            line.append(f": {escape_controls(activity.name)}  ")
            summary = escape_controls(activity.summary)
            if is_path(activity.summary) and " " not in summary:
                summary = cut_at_front(summary, max(self._width - line.cell_len, 1), self._glyphs)
            line.append(summary)
        return line


def _elapsed(nanoseconds: int) -> str:
    """Format a time that is still growing, in which fractions of a second would only flicker."""
    seconds = max(nanoseconds, 0) // SECOND
    return f"{seconds}s" if seconds < 60 else duration(seconds * SECOND)


def _total(widths: dict[str, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)
