"""These functions fit text into the cells of a terminal, in which some characters take two."""

from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.text import escape_controls


def cut_line(line: Text, width: int, glyphs: Glyphs) -> Text:
    """Cut a line at its end if it is too wide, and return it. The line itself is changed."""
    if line.cell_len > width:
        line.truncate(max(width - 1, 0))
        line.append(glyphs.ellipsis, "dim")
    return line


def cut_at_front(text: str, width: int, glyphs: Glyphs) -> str:
    """Return as much of the end of a text as fits."""
    if cell_len(text) <= width:
        return text
    # Rich cuts only on the right, so the text is cut backwards.
    return glyphs.ellipsis + set_cell_size(text[::-1], width - 1)[::-1]


def wrap_parts(parts: Iterable[str], width: int, glyphs: Glyphs) -> list[str]:
    """Escape the parts, and join them with dots on as few lines as hold them whole."""
    dot = f" {glyphs.dot} "
    lines: list[str] = []
    for part in map(escape_controls, parts):
        if lines and cell_len(lines[-1] + dot + part) <= width:
            lines[-1] += dot + part
        else:
            lines.append(part)
    return lines
