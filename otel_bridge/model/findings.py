"""A finding says what is wrong with an input, and where."""

from enum import StrEnum
from typing import NamedTuple

import msgspec


class Location(msgspec.Struct, frozen=True, order=True, gc=False):
    """A location is a line of a file, or with line 0 the whole file.

    One is made for every record, and a Struct is five times as quick to make as a NamedTuple.
    """

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class Rule(StrEnum):
    """A rule is a kind of finding. docs/check.md explains each."""

    DAMAGED = "damaged"
    OVER_LIMIT = "over-limit"
    WARMUP_HOLDS_PROMPT = "warmup-holds-prompt"
    ROUND_WITHOUT_PROMPT = "round-without-prompt"
    START_WITHOUT_END = "start-without-end"
    END_WITHOUT_START = "end-without-start"
    OUT_OF_ORDER = "out-of-order"
    DUPLICATE = "duplicate"
    MAPPING = "mapping"


class Finding(NamedTuple):
    """A finding is one place where the input breaks a rule."""

    rule: Rule
    location: Location
    message: str

    @property
    def costs_data(self) -> bool:
        """Tell whether part of the input was lost. Every command warns of that; only `check` lists other findings."""
        return self.rule in (Rule.DAMAGED, Rule.OVER_LIMIT, Rule.MAPPING)
