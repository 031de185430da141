"""What is wrong with an input, and where."""

from enum import StrEnum
from typing import NamedTuple

import msgspec


class Location(msgspec.Struct, frozen=True, order=True, gc=False):  # five times as quick to make as a NamedTuple
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class Rule(StrEnum):
    DAMAGED = "damaged"
    OVER_LIMIT = "over-limit"
    WARMUP_HOLDS_PROMPT = "warmup-holds-prompt"
    ROUND_WITHOUT_PROMPT = "round-without-prompt"
    START_WITHOUT_END = "start-without-end"
    END_WITHOUT_START = "end-without-start"
    OUT_OF_ORDER = "out-of-order"
    DUPLICATE = "duplicate"


class Finding(NamedTuple):
    rule: Rule
    location: Location
    message: str

    @property
    def costs_data(self) -> bool:
        """Whether part of the input was left out. Every command warns of these; `check` lists the others too."""
        return self.rule in (Rule.DAMAGED, Rule.OVER_LIMIT)
