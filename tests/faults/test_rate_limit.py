"""A message is repeated once a minute at most."""

from otel_bridge.faults.rate_limit import OnceAMinute


def test_a_message_is_repeated_only_after_a_minute(clock):
    said_at = []
    warn = OnceAMinute(lambda message: said_at.append(clock.seconds))
    for seconds in (0, 1, 59, 60, 119, 120):
        clock.seconds = seconds
        warn("the disk is full")
    assert said_at == [0, 60, 120]


def test_no_message_silences_another(clock):
    said = []
    warn = OnceAMinute(said.append)
    for message in ("the disk is full", "no answer", "the disk is full"):
        warn(message)
    assert said == ["the disk is full", "no answer"]
