"""A program that names no endpoint and has no backend is traced all the same, and is told nothing."""

import socket

import pytest

from tests.instrument.programs import run_program
from tests.support.running import cli
from tests.support.viewing import drawn_trees, report_rows

# The default endpoint is moved to a port of the test's own.
PROGRAM = """
from otel_bridge.settings import backend
backend._DEFAULT = backend.Choice(ENDPOINT, "the default")
otel_bridge.configure("shop")
with otel_bridge.agent_round("travel", session="s1"), otel_bridge.model_call("gpt-4o") as call:
    call.set_usage(input_tokens=1000, output_tokens=50)
"""


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_the_views_show_the_program_and_its_exit_waits_for_no_delivery(closed_port, sink):
    no_waiting = """
from otel_bridge.delivery.background import BackgroundSender
drain = BackgroundSender.drain
BackgroundSender.drain = lambda self, timeout, **rest: print(timeout) or drain(self, timeout, **rest)
"""
    done = run_program(no_waiting + PROGRAM, closed_port)
    assert (done.stdout, done.stderr) == ("0\n", "")
    assert drawn_trees() == "agent travel\n  chat gpt-4o\n"
    assert report_rows("totals")[0]["cost_usd"] == 0.003
    assert "$0.003" in cli("explain").out

    # The spans have waited for a backend all the same.
    assert cli("flush", "--from", f"{closed_port}/v1/traces", "--endpoint", sink.url).status == 0
    assert len(sink.spans) == 2


def test_a_backend_at_the_default_endpoint_gets_the_spans(sink):
    assert run_program(PROGRAM, sink.url).stderr == ""
    assert len(sink.spans) == 2


@pytest.mark.parametrize("variable", ["OTELBRIDGE_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTELBRIDGE_ARCHIVE_DAYS"])
def test_a_backend_that_was_named_or_is_the_only_way_is_missed(closed_port, variable):
    value = "0" if variable.endswith("DAYS") else closed_port
    assert "2 spans wait on disk" in run_program(PROGRAM, closed_port, **{variable: value}).stderr
