"""The span builder infers a wait for a person from the clues of any agent."""

import pytest

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import SpanBuilder, ToolExecution, ToolNature, WaitClues, add_inferred_wait
from otel_bridge.model.span import Timing
from otel_bridge.model.times import SECOND


@pytest.mark.parametrize(
    ("clues", "seconds", "expected"),
    [
        (WaitClues(ToolNature.QUESTION), 2, ("wait input", 2, "inferred")),
        (WaitClues(ToolNature.QUICK), 9, None),
        (WaitClues(ToolNature.QUICK), 10, ("wait permission", 10, "inferred")),
        (WaitClues(ToolNature.QUICK, has_untimed_hook=True), 50, None),
        (WaitClues(ToolNature.QUICK, was_asked=False), 600, None),
        (WaitClues(ran_ms=100_000), 600, ("wait permission", 500, "inferred")),
        (WaitClues(was_asked=True), 600, ("wait permission", 600, "unknown")),
        (WaitClues(), 600, None),
        (WaitClues(ToolNature.QUICK, was_asked=False), 7210, ("wait idle", 7200, "inferred")),
        (WaitClues(began_ns=SECOND, timeout_ns=60 * SECOND), 7260, ("wait idle", 7200, "inferred")),
        (WaitClues(was_asked=False), 7200, None),
    ],
)
def test_the_first_rule_that_fits_decides(clues, seconds, expected):
    run = SpanBuilder("agent", "session", Output(), Options()).open_round(b"t" * 16, b"r" * 8, SECOND)
    call = ToolExecution(b"c" * 8, SECOND, (1 + seconds) * SECOND, Timing.INFERRED, name="tool")
    wait = add_inferred_wait(run, call, b"w" * 8, clues)
    assert (wait and (wait.name, wait.duration_ns / SECOND, wait.attributes["otel_bridge.timing"])) == expected
