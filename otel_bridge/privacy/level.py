"""How much of users' text may leave the machine."""

from enum import StrEnum


class Level(StrEnum):
    NONE = "none"
    SUMMARY = "summary"
    FULL = "full"
