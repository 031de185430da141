"""The guard tells the exception of a signal handler from a fault, however the handler is written."""

import signal
from functools import partial

import pytest

from otel_bridge.faults.guard import Guard
from otel_bridge.faults.signals import suppress_own
from otel_bridge.model.errors import BridgeError
from tests.faults.signalling import SIGNAL, TimeLimit, handling, interrupt, raise_time_limit


def deletes_its_arguments(number, frame):
    del number, frame
    raise TimeLimit


def uninstalls_itself(*_):
    signal.signal(SIGNAL, signal.SIG_IGN)
    raise TimeLimit


class Limit:
    def __call__(self, number, frame, message=""):
        self.expire()

    def expire(self):
        raise TimeLimit


@pytest.mark.parametrize(
    "handler",
    [raise_time_limit, deletes_its_arguments, uninstalls_itself, Limit(), partial(Limit().__call__, message="late")],
)
def test_it_passes_the_guard(handler, caplog):
    with handling(handler), pytest.raises(TimeLimit), Guard("testing"):
        interrupt()
    assert caplog.messages == []


def test_it_passes_as_itself_though_it_was_taken_for_a_failing_disk():
    with handling(), pytest.raises(TimeLimit), Guard("testing"):
        try:
            interrupt()
        except OSError as error:
            raise BridgeError("cannot write") from error


def test_a_fault_is_swallowed_within_a_handler_and_while_its_exception_is_handled(swallowed):
    def fail(*_):
        with Guard("testing"):
            int("a fault")

    with handling(fail):
        interrupt()
    with handling():
        try:
            interrupt()
        except TimeLimit:
            fail()
    assert [type(fault) for fault in swallowed] == [ValueError, ValueError]
    swallowed.clear()


def test_only_our_own_errors_are_suppressed(tmp_path):
    with handling(), pytest.raises(TimeLimit):
        with suppress_own(OSError):
            (tmp_path / "missing").read_text()
        with suppress_own(OSError):
            interrupt()
