"""This module divides a stream into turns, and works out the times that the stream does not state.

A stream has no prompts. A turn begins with an `init` message, or with more work after a `result`. While background work
goes on, Claude Code holds results back and prints them together in the end, so a `result` is no mark of a turn's end.
"""

from datetime import tzinfo

import msgspec
from msgspec import field

from otel_bridge.model.times import MILLISECOND, parse_time
from otel_bridge.sources.claude_code.assembly.stream_messages import StreamMessage

_LONGEST_MS = 1e9  # A turn that took more than these 11 days is damage.


class StreamTurn(msgspec.Struct):
    """This is one turn, with all messages up to the next one and their lines. A time is 0 if it is unknown."""

    messages: list[tuple[StreamMessage, int]] = field(default_factory=list)
    init: StreamMessage | None = None
    result: StreamMessage | None = None
    has_work: bool = False
    start_ns: int = 0
    end_ns: int = 0

    @property
    def duration_ns(self) -> int:
        """Return the length that the result states, or 0."""
        duration_ms = self.result.duration_ms if self.result else None
        return int(duration_ms * MILLISECOND) if duration_ms and 0 < duration_ms < _LONGEST_MS else 0


def split_turns(messages: list[tuple[StreamMessage, int]], zone: tzinfo | None, modified_ns: int) -> list[StreamTurn]:
    """Return the turns of one session's messages. A stream without times is taken to end at `modified_ns`."""
    turns = [StreamTurn()]
    results: list[StreamMessage] = []
    for message, line in messages:
        turn = turns[-1]
        is_init = message.type == "system" and message.subtype == "init"
        if (is_init and turn.has_work) or (results and (is_init or message.is_main)):
            _assign(results, turns)
            results = []
            turn = StreamTurn(init=turn.init)
            turns.append(turn)
        turn.messages.append((message, line))
        if is_init:
            turn.init = message
        elif message.type == "result":
            results.append(message)
        elif message.is_main:
            turn.has_work = True
    _assign(results, turns)
    _set_times(turns, zone, modified_ns)
    return turns


def _assign(results: list[StreamMessage], turns: list[StreamTurn]) -> None:
    """Give results that were printed together to the last turns. A run that was killed before them has none."""
    waiting = [turn for turn in turns if turn.result is None]
    for turn, result in zip(reversed(waiting), reversed(results), strict=False):
        turn.result = result


def _set_times(turns: list[StreamTurn], zone: tzinfo | None, modified_ns: int) -> None:
    previous_end_ns = 0
    for turn in turns:
        stamps = [parse_time(message.timestamp, zone) for message, _ in turn.messages if message.is_main]
        if not stamps and turn.result is not None:
            stamps = [parse_time(turn.result.written_at, zone)]
        if times := [stamp for stamp in stamps if stamp]:
            turn.end_ns = max(times)
            turn.start_ns = min(max(turn.end_ns - turn.duration_ns, previous_end_ns), *times)
            previous_end_ns = turn.end_ns

    next_start_ns = modified_ns
    for turn in reversed(turns):
        if not turn.end_ns:
            turn.end_ns = next_start_ns
            turn.start_ns = next_start_ns - turn.duration_ns
        next_start_ns = turn.start_ns
