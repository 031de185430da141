"""The content level says how much of users' text may leave the machine."""

from enum import StrEnum


class Level(StrEnum):
    """Each level lets out all that the one before it does: labels, then one-line summaries, then whole content."""

    NONE = "none"
    SUMMARY = "summary"
    FULL = "full"
