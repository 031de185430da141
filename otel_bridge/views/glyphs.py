"""These are the characters that the views draw with, in Unicode and in ASCII."""

from typing import NamedTuple


class Glyphs(NamedTuple):
    """This is one set of drawing characters."""

    branch: str  # This leads to a child that has siblings below it.
    last_branch: str
    stem: str  # This passes by the lines between two siblings.
    bar: str
    thin_bar: str  # This stands for a bar that is shorter than one cell.
    waiting_bar: str  # This fills the part of a bar in which a person was waited for.
    bar_fills: str  # The parts of a stacked bar take one of these each, so that they differ without colour.
    column_levels: str  # These fill a cell of a chart from not at all to the top.
    failure: str
    fold: str
    dot: str
    arrow: str
    ellipsis: str  # It must be one cell wide.
    at_least: str


UNICODE = Glyphs(
    branch="├─ ",
    last_branch="└─ ",
    stem="│  ",
    bar="█",
    thin_bar="▏",
    waiting_bar="░",
    bar_fills="█▓▒░·",
    column_levels=" ▁▂▃▄▅▆▇█",
    failure="✗",
    fold="⋯",
    dot="·",
    arrow="→",
    ellipsis="…",
    at_least="≥",
)
ASCII = Glyphs(
    branch="|- ",
    last_branch="`- ",
    stem="|  ",
    bar="#",
    thin_bar="|",
    waiting_bar=".",
    bar_fills="#=+:.",
    column_levels=" .#",
    failure="x",
    fold="...",
    dot="-",
    arrow="->",
    ellipsis="~",
    at_least=">",
)
NO_STEM = "   "


def glyphs_for(encoding: str, *, ascii_only: bool) -> Glyphs:
    """Choose the characters that a terminal with this encoding can show."""
    if ascii_only or not encoding.startswith("utf"):
        return ASCII
    return UNICODE
