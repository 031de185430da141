"""The guard swallows faults, logs them without their text, and lets interrupts pass."""

import pytest

from otel_bridge.faults.guard import Guard


def test_a_fault_is_logged_once_and_without_its_text(caplog, swallowed):
    guard = Guard("testing")
    for _ in range(3):
        with guard:
            raise ValueError("a user's words")
    (message,) = caplog.messages
    assert message.startswith("otel_bridge failed while testing (ValueError at test_guard.py:")
    assert "words" not in message
    assert len(swallowed) == 3
    swallowed.clear()


def test_the_next_message_counts_the_faults_that_were_not_logged(caplog, swallowed, clock):
    guard = Guard("testing")
    for seconds in (0, 1, 2, 60, 120):
        clock.seconds = seconds
        with guard:
            raise ValueError

    endings = [message.partition("Only tracing is affected.")[2] for message in caplog.messages]
    assert endings == ["", " It also failed 2 times since the last message.", ""]
    swallowed.clear()


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_passes(kind):
    with pytest.raises(kind), Guard("testing"):
        raise kind
