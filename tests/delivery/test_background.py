"""The background sender tries again after a pause, and a command stops waiting for it in time."""

from contextlib import contextmanager
from itertools import pairwise

import pytest

from otel_bridge.delivery import background as background_module
from otel_bridge.delivery.background import BackgroundSender
from tests.delivery.making import encoded, numbers_of, outbox_for
from tests.support.running import wait_for
from tests.support.sink import Reply


@contextmanager
def running(sink, spans, **options):
    outbox, endpoint = outbox_for(sink.url)
    outbox.add(spans)
    background = BackgroundSender(outbox, endpoint, **options)
    try:
        yield background
    finally:
        background.stop(30)
        outbox.close()


def pause_for(seconds, status=503):
    return Reply(status, headers={"retry-after": str(seconds)})


def gaps(sink):
    return [later.time - earlier.time for earlier, later in pairwise(sink.requests)]


def test_pauses_double(sink):
    sink.script(*[Reply(503)] * 3)
    with running(sink, encoded([0])) as background:
        assert background.drain(stall_timeout=60)
    assert all(gap >= least for gap, least in zip(gaps(sink), (0.16, 0.32, 0.64), strict=True))
    assert numbers_of(sink.spans) == [0]


def test_pauses_stop_growing(sink):
    sink.script(*[Reply(503)] * 12)  # which would otherwise take a quarter of an hour
    with running(sink, encoded([0]), longest_pause=0.01) as background:
        assert background.drain(timeout=60, stall_timeout=60)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_out(sink, status):
    sink.script(pause_for(1, status))
    with running(sink, encoded([0])) as background:
        background.try_again_now()  # which is the first attempt, and must not cut the pause short
        assert background.drain(stall_timeout=60)
    assert gaps(sink)[0] >= 1


def test_a_pause_that_a_command_cannot_wait_for_is_told_at_once(sink):
    sink.script(pause_for(20))
    with running(sink, encoded([0])) as background:
        assert not background.drain(stall_timeout=600)
        assert background.problem == "HTTP 503 (it asks for a pause of 20 s)"
        assert len(sink.requests) == 1
        background.try_again_now()
        assert background.drain(stall_timeout=60)


def test_short_pauses_do_not_hold_a_command_for_ever(sink, monkeypatch):
    monkeypatch.setattr(background_module, "_RETRY_AFTER_BUDGET", 0.5)
    sink.answer = lambda request: pause_for(0.2)
    with running(sink, encoded([0])) as background:
        assert not background.drain(stall_timeout=600)


def test_a_backend_that_takes_spans_may_ask_for_longer_pauses(sink):
    sink.script(None, pause_for(50, 429))
    with running(sink, encoded(range(20), padding=50_000)) as background:
        background.wake()
        wait_for(lambda: background.problem)
        assert not background.is_stuck(stall_timeout=0)


def test_bad_credentials_are_told_at_once_and_tried_again_in_the_background(sink):
    sink.answer = lambda request: Reply(401)
    with running(sink, encoded([0])) as background:
        assert not background.drain(stall_timeout=600)
        sink.script()
        wait_for(lambda: sink.spans and not background.problem)


def test_a_backend_that_comes_back(sink):
    sink.stop()
    with running(sink, encoded([0]), longest_pause=0.2) as background:
        assert not background.drain(stall_timeout=0)
        sink.start()
        assert background.drain(stall_timeout=60)


def test_senders_side_by_side_send_each_span_once(sink):
    spans = encoded(range(200), padding=20_000)
    with running(sink, spans) as first, running(sink, spans) as second:
        first.wake()
        assert second.drain(stall_timeout=60)
    assert numbers_of(sink.spans) == list(range(200))


def test_a_fault_of_ours_is_told_and_does_not_end_the_thread(sink, monkeypatch):
    with running(sink, encoded([0])) as background:
        with monkeypatch.context() as patch:
            patch.setattr("otel_bridge.delivery.sender.open_transport", lambda endpoint: 1 / 0)
            assert not background.drain(stall_timeout=0)
            assert background.problem.startswith("a fault in otel-bridge (ZeroDivisionError at ")
        assert background.drain(stall_timeout=60)
