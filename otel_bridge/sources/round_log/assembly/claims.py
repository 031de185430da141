"""Checks the `round` field of one process: a warm-up without a prompt, then rounds that each begin with theirs."""

from enum import Enum, auto

from otel_bridge.assembly.assembler import Output
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent

_CLAIMS_REMEMBERED = 50  # a response keeps its claim for a round or two past its own


class _Began(Enum):
    AS_WARMUP = auto()
    WITH_PROMPT = auto()
    WITHOUT_PROMPT = auto()


class Claims:
    def __init__(self, out: Output) -> None:
        self._out = out
        self._began: Recent[str, _Began] = Recent(_CLAIMS_REMEMBERED)
        self._is_first = True

    def note(self, claim: str, kind: str, location: Location, *, after_a_prompt: bool) -> None:
        began = self._began.get(claim)
        is_first = self._is_first
        self._is_first = False
        if kind == "user_prompt":
            if began is None:
                self._began[claim] = _Began.WITH_PROMPT
            elif began is _Began.AS_WARMUP:
                self._out.report(Rule.WARMUP_HOLDS_PROMPT, location, f"this prompt is filed under the warm-up, {claim}")
            elif began is _Began.WITH_PROMPT:
                message = f"this prompt starts no round: it is filed under {claim}, the round of an earlier prompt"
                self._out.report(Rule.ROUND_WITHOUT_PROMPT, location, message)
        elif began is None:
            if kind == "session_start" or (is_first and not after_a_prompt):
                self._began[claim] = _Began.AS_WARMUP
            else:
                self._began[claim] = _Began.WITHOUT_PROMPT
                self._out.report(
                    Rule.ROUND_WITHOUT_PROMPT, location, f"round {claim} starts with {kind}, not its prompt"
                )
