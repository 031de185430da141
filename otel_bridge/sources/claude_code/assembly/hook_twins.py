"""This module recognises a recorded hook run that was also timed by a wrapper, a decorator or the hook's own log.

The two records share no id. The timed one is read first, since it is written before Claude Code sees the hook end.
"""

import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from otel_bridge.assembly.hook_commands import read_hook_command
from otel_bridge.assembly.hook_verdicts import REFUSALS
from otel_bridge.assembly.wrapped_hooks import HookRun
from otel_bridge.model.span import Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent
from otel_bridge.sources.claude_code.assembly.hook_records import RecordedRun

# Most timed runs are silent and never recorded. This many cover the lag of the transcript many times over.
_MOST_KEPT = 500
# A recorded run includes the start and the exit of its process, and some are placed by a later row.
_LOOSE = 2 * SECOND
_TIGHT = SECOND // 2


class _TimedRun(NamedTuple):
    """This is a run that has a span of its own."""

    event: str
    call_id: str
    run: HookRun


class HookTwins:
    """This holds the latest timed runs of a session. Each is the twin of one recorded run at most."""

    def __init__(self) -> None:
        self._timed: deque[_TimedRun] = deque(maxlen=_MOST_KEPT)

    def add(self, event: HookEvent, run: HookRun) -> None:
        self._timed.append(_TimedRun(event.payload.hook_event_name, event.payload.tool_use_id or "", run))

    def without_twins(self, runs: list[RecordedRun]) -> list[RecordedRun]:
        """Return those of the recorded runs that were not timed too."""
        if self._timed:
            for is_same in (_has_same_name, _has_same_end):
                runs = [run for run in runs if not self._take_twin(run, is_same)]
        return runs

    def _take_twin(self, recorded: RecordedRun, is_same: Callable[[RecordedRun, HookRun], bool]) -> bool:
        twins = [timed for timed in self._timed if _has_same_cause(recorded, timed) and is_same(recorded, timed.run)]
        if twins:
            self._timed.remove(min(twins, key=lambda timed: abs(timed.run.end_ns - recorded.end_ns)))
        return bool(twins)


def _has_same_cause(recorded: RecordedRun, timed: _TimedRun) -> bool:
    if timed.event != recorded.event:
        return False
    if timed.call_id and recorded.call_id:
        return timed.call_id == recorded.call_id
    return recorded.start_ns - _LOOSE <= timed.run.end_ns <= recorded.end_ns + _LOOSE


def _has_same_name(recorded: RecordedRun, timed: HookRun) -> bool:
    command = read_hook_command(recorded.command)
    if command.name == timed.name:
        return True
    # A hook that names itself, such as `ace` for `ace_stop.sh`, mostly has that word in its own name.
    return timed.name in re.split(r"[_\s-]", (command.name or command.line).partition(".")[0])


def _has_same_end(recorded: RecordedRun, timed: HookRun) -> bool:
    """Compare by time where a status message hides the recorded name, or a decorator may have chosen another."""
    name = read_hook_command(recorded.command).name
    may_be_renamed = name.endswith(".py") and "." not in timed.name
    if (name and not may_be_renamed) or (recorded.verdict in REFUSALS) != timed.refuses:
        return False
    return recorded.timing is not Timing.MEASURED or abs(recorded.end_ns - timed.end_ns) <= _TIGHT
