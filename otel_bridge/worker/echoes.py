"""This recognises an event that two of our hooks have reported: a shared one, and one in the user's own settings.

Some agents give their events no id, so the second report would pass for another call with the same input.
"""

import json
from collections import deque
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.model.times import SECOND

_LONGEST_GAP = 10 * SECOND  # the timeout of our hooks, which start together
_MOST_KEPT = 200  # far more than an agent runs at once


class _Report(NamedTuple):
    payload_hash: int
    is_shared: bool
    received_ns: int


class Echoes:
    """Holds the latest events of a session that only one hook has reported."""

    def __init__(self) -> None:
        self._single: deque[_Report] = deque(maxlen=_MOST_KEPT)

    def is_echo(self, event: Record) -> bool:
        """Say whether the other hook has reported this event. What one hook reports twice has happened twice."""
        if "hook" in event:
            return False
        report = _Report(hash(json.dumps(event["payload"])), "shared" in event, event["received_ns"])
        for earlier in self._single:
            is_same = earlier.payload_hash == report.payload_hash and earlier.is_shared != report.is_shared
            if is_same and abs(report.received_ns - earlier.received_ns) <= _LONGEST_GAP:
                self._single.remove(earlier)
                return True
        self._single.append(report)
        return False
