"""A checkpoint lets a later command go on in a session's files, from the last moment at which no work was open."""

from collections.abc import Mapping
from typing import Any

import msgspec

from otel_bridge.assembly.assembler import Record
from otel_bridge.files.tails import Tails


class SessionCheckpoint(msgspec.Struct, frozen=True):
    """Holds an assembler's saved state, and how many lines of each file it has had.

    Most checkpoints are followed by a later one, so the lines are turned into offsets only for the one that is kept.
    """

    session: dict[str, Any]
    lines: Mapping[str, int]  # by the files' paths
    earlier_positions: Mapping[str, list[int]]  # of the checkpoint from which this reading went on

    def __call__(self) -> Record | None:
        """Return the checkpoint as it is stored, or None if a file does not have these lines whole."""
        tails = Tails(self.earlier_positions)
        if not all(tails.move_past(path, line) for path, line in self.lines.items()):
            return None
        return {"session": self.session, "positions": tails.save()}
