"""What the guard swallows, and what it says."""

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


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_passes(kind):
    with pytest.raises(kind), Guard("testing"):
        raise kind
