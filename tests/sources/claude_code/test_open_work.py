"""These tests cover when silence ends a round, and how a session goes on from its saved state."""

import pytest

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.model.findings import Location
from otel_bridge.model.times import HOUR, SECOND
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER
from otel_bridge.sources.claude_code.assembly.session import ClaudeCodeSession
from tests.support.transcripts import Writer

# The first release wrote this form into its journals.
RELEASED_STATE = {
    "turn": 7,
    "round": f"{'aa' * 16}-{'01' * 8}",
    "prompt_id": "p7",
    "compacted": True,
    "agents": {"a1": [f"{'aa' * 16}-{'02' * 8}", f"{'aa' * 16}-{'03' * 8}"]},
    "tasks": {"b1": f"{'aa' * 16}-{'04' * 8}"},
    "clock_ns": 5,
}


@pytest.fixture
def writer(tmp_path):
    return Writer(tmp_path)


def read(writer, saved=None):
    out = Output()
    session = ClaudeCodeSession(writer.session, out, Options(prices=False))
    if saved is not None:
        session.restore(saved)
    for number, line in enumerate(writer.path.read_bytes().splitlines(), 1):
        session.feed(ROW_DECODER.decode(line), Location(str(writer.path), number))
    return session, out


def answer(writer):
    writer.respond({"type": "text", "text": "Done."})


def interrupt(writer):
    writer.row("user", message={"role": "user", "content": "[Request interrupted by user]"})


@pytest.mark.parametrize(
    ("last_step", "silence_ns", "outcome"),
    [
        (interrupt, 2 * SECOND, "interrupted"),
        (answer, HOUR, "ok"),
        (Writer.call, HOUR, "unfinished"),
        (Writer.start_call, 24 * HOUR, "unfinished"),
    ],
)
def test_a_round_without_an_end_marker_ends_after_a_silence(writer, last_step, silence_ns, outcome):
    writer.prompt()
    last_step(writer)
    session, out = read(writer)
    (held,) = session.advance(session.clock_ns + silence_ns - 1)
    assert held.startswith("round 1 of session")
    assert session.save() is None
    assert session.advance(session.clock_ns + silence_ns) == []
    assert [span.outcome for span in out.spans if span.kind == "round"] == [outcome]


def test_released_state_is_saved_again_unchanged():
    session = ClaudeCodeSession("s1", Output(), Options())
    session.restore(RELEASED_STATE)
    assert session.save().items() >= RELEASED_STATE.items()


def test_a_session_goes_on_from_released_state(writer):
    writer.prompt("<task-notification><task-id>a1</task-id><task-notification><task-id>b1</task-id>")
    writer.stop()
    _, out = read(writer, RELEASED_STATE)
    model_call, woken = out.spans
    assert model_call.attributes["gen_ai.conversation.compacted"]
    assert woken.attributes["otel_bridge.turn"] == 8
    assert [(link.span_id.hex(), link.reason) for link in woken.links] == [
        ("01" * 8, "previous_round"),
        ("02" * 8, "woken_by"),
        ("04" * 8, "woken_by"),
    ]
