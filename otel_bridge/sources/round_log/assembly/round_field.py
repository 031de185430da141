"""Checks the `round` field of a log. It decides nothing about the traces, so its faults are only reported."""

from enum import Enum, auto

from otel_bridge.assembly.assembler import Output
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent

# A response keeps its `round` value for a round or two past its own, so this is ample.
_ROUNDS_REMEMBERED = 50


class _RoundOpening(Enum):
    """Says what the first line with a given `round` value was."""

    WARMUP = auto()
    PROMPT = auto()
    OTHER_WORK = auto()


class RoundFieldChecker:
    """Expects of one process a warm-up without a prompt, and then rounds that each begin with their prompt."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._openings: Recent[str, _RoundOpening] = Recent(_ROUNDS_REMEMBERED)
        self._has_seen_a_round = False

    def check(self, claimed_round: str, event_type: str, location: Location, *, after_a_prompt: bool) -> None:
        """Check a prompt, or a line whose `round` differs from that of the line before."""
        if event_type == "user_prompt":
            self._check_prompt(claimed_round, location)
        elif claimed_round not in self._openings:
            is_first_work = not self._has_seen_a_round and not after_a_prompt
            if event_type == "session_start" or is_first_work:
                self._openings[claimed_round] = _RoundOpening.WARMUP
            else:
                self._openings[claimed_round] = _RoundOpening.OTHER_WORK
                message = f"round {claimed_round} starts with {event_type}, not its prompt"
                self._out.report(Rule.ROUND_WITHOUT_PROMPT, location, message)
        self._has_seen_a_round = True

    def _check_prompt(self, claimed_round: str, location: Location) -> None:
        opening = self._openings.get(claimed_round)
        if opening is None:
            self._openings[claimed_round] = _RoundOpening.PROMPT
        elif opening is _RoundOpening.WARMUP:
            message = f"this prompt is filed under the warm-up, {claimed_round}"
            self._out.report(Rule.WARMUP_HOLDS_PROMPT, location, message)
        elif opening is _RoundOpening.PROMPT:
            message = f"this prompt starts no round: it is filed under {claimed_round}, the round of an earlier prompt"
            self._out.report(Rule.ROUND_WITHOUT_PROMPT, location, message)
