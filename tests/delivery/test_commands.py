"""`import` and `flush` keep their spans and say what happened when delivery goes wrong."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from otel_bridge.cli.delivery_report import describe_losses, report_delivery
from otel_bridge.delivery.balance import Balance
from otel_bridge.settings.load import load_settings
from tests.delivery.making import OTHER_SESSION, SESSION, balance_of, partial_success
from tests.support.running import COMMAND, cli, cli_process, convert
from tests.support.sink import HANG, RESET, GrpcSink, Reply, Sink
from tests.support.transcripts import Writer


def send(sink, *more, session=SESSION):
    return cli("import", session, "--close", "--endpoint", sink.url, *more)


def ids(spans):
    return sorted(span.id for span in spans)


def leave_waiting(sink, session=SESSION):
    sink.answer = lambda request: Reply(401)
    assert send(sink, session=session).status == 1
    sink.script()


@pytest.fixture
def other():
    with Sink() as running:
        yield running


@pytest.fixture(autouse=True)
def never_the_default_endpoint(monkeypatch, sink):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)


def test_bad_credentials_keep_the_spans_until_flush_has_good_ones(sink):
    sink.answer = lambda request: None if request.headers.get("x-key") == "right" else Reply(401)
    result = send(sink, "--header", "x-key=wrong")
    expected = convert(SESSION)
    name = load_settings(headers="x-key=wrong").endpoint.name
    assert result.status == 1
    assert result.err.splitlines()[-4:] == [
        f"error: cannot deliver to {name}: HTTP 401: check the credentials",
        f"Nothing was lost: the outbox holds {len(expected)} spans. `otel-bridge flush` sends them.",
        f"If the endpoint is wrong, move them: `otel-bridge flush --from '{name}' --endpoint URL`.",
        "Headers are not stored with spans, so give `flush` the --header too, with its --endpoint.",
    ]
    assert cli("flush").status == send(sink).status == 1
    assert cli("flush", "--header", "x-key=right") == (
        0,
        "",
        f"Delivered {len(expected)} spans to {name}.\n",
    )
    assert ids(sink.spans) == ids(expected)
    assert cli("flush") == (0, "", "Nothing waits.\n")


def test_a_second_import_sends_only_what_is_new_unless_asked(sink):
    assert send(sink).status == send(sink).status == send(sink, session=OTHER_SESSION).status == 0
    assert ids(sink.spans) == ids(convert(SESSION, OTHER_SESSION))
    sink.spans.clear()
    assert send(sink, "--again").status == 0
    assert ids(sink.spans) == ids(convert(SESSION))


def test_a_partial_success_fails_the_command(sink):
    sink.script(Reply(200, partial_success(2)))
    result = send(sink)
    assert result.status == 1
    assert "error: 2 spans rejected by the backend (too old)." in result.err
    assert cli("flush").status == 0


def test_refused_spans_are_offered_again_only_when_asked(sink):
    sink.answer = lambda request: Reply(400) if any(span.kind == "round" for span in request.spans) else None
    result = send(sink)
    assert result.status == 1
    assert "error: 1 span refused and set aside (HTTP 400)." in result.err
    assert cli("flush", "--retry-refused").status == 1
    sink.script()
    assert cli("flush").status == 1
    assert "warning: the outbox still holds 1 span that the backend refused earlier" in send(sink).err
    assert balance_of(sink.url).refused == {"HTTP 400": 1}
    assert cli("flush", "--retry-refused") == (0, "", f"Delivered 1 span to {sink.url}/v1/traces.\n")
    assert ids(sink.spans) == ids(convert(SESSION))


def test_flush_serves_every_endpoint_but_gives_credentials_only_to_their_own(sink, other):
    leave_waiting(sink)
    leave_waiting(other, OTHER_SESSION)
    assert cli("flush", "--header", "x-key=private").status == 0
    assert ids(sink.spans) == ids(convert(SESSION))
    assert ids(other.spans) == ids(convert(OTHER_SESSION))
    assert ["x-key" in each.requests[-1].headers for each in (sink, other)] == [True, False]


def test_flush_to_one_endpoint_leaves_the_others_spans_and_says_so(sink, other):
    leave_waiting(other)
    result = cli("flush", "--endpoint", sink.url)
    assert result.status == 1
    assert sink.spans == []
    assert other.spans == []
    assert f"Add --from {other.url}/v1/traces to send them here." in result.err


def test_flush_from_a_mistyped_endpoint_sends_no_span_twice(sink, other):
    leave_waiting(other)
    leave_waiting(other, OTHER_SESSION)
    assert send(sink).status == 0
    assert cli("flush", "--from", other.url).status == 0
    assert send(sink, session=OTHER_SESSION).status == 0
    assert ids(sink.spans) == ids(convert(SESSION, OTHER_SESSION))
    assert balance_of(other.url) == Balance()
    assert send(other).status == 0
    assert ids(other.spans) == ids(convert(SESSION))


def test_flush_from_http_to_grpc(other):
    leave_waiting(other)
    with GrpcSink() as sink:
        assert cli("flush", "--from", other.url, "--endpoint", sink.url).status == 0
        assert ids(sink.spans) == ids(convert(SESSION))


def test_flush_from_where_all_had_arrived_already(sink, other):
    leave_waiting(other)
    assert send(sink).status == 0
    result = cli("flush", "--from", other.url)
    assert result.status == 0
    assert f"Took over {len(sink.spans)} spans" in result.err


def test_a_wrong_from_changes_nothing(sink, other):
    leave_waiting(sink)
    for old, message in ((other.url, "no spans wait"), ("nonsense:::", "no spans wait"), (sink.url, "--endpoint")):
        result = cli("flush", "--from", old)
        assert result.status == 1
        assert message in result.err
    assert balance_of(sink.url).waiting == len(convert(SESSION))


def test_spans_that_another_process_added_meanwhile_are_no_failure(capsys):
    assert report_delivery("here", Balance(), Balance(added=3, delivered=2, waiting=1), "", drained=True)
    assert capsys.readouterr().err == "Delivered 2 spans to here.\n"


def test_many_reasons_do_not_flood_the_terminal():
    lines = describe_losses(Balance(refused={f"span {n} is bad": 1 for n in range(500)}))
    assert len(lines) == 6
    assert lines[-1].startswith("495 spans refused and set aside (for 495 other reasons)")


def test_a_loss_of_unknown_size_is_never_summed_up_with_others():
    dropped = {f"reason {n}": 1 for n in range(10)} | {"damage": 0}
    assert describe_losses(Balance(dropped=dropped))[-1].startswith("an unknown number of spans dropped (damage)")


@pytest.mark.parametrize("answered", [0, 2])
def test_an_import_killed_with_a_request_in_flight_loses_no_span(sink, tmp_path, answered):
    """The backend has the request and the outbox never hears so: the one case in which spans go twice."""
    for _ in range(8):
        writer = Writer(tmp_path / "history")
        for _ in range(10):
            writer.round("words " * 5000, calls=5)
    flags = [tmp_path / "history", "--content", "full"]
    in_flight = threading.Event()
    killed = threading.Event()

    def answer(request):
        if len(sink.requests) > answered and not killed.is_set():
            sink.spans += request.spans
            in_flight.set()
            return HANG
        return None

    sink.answer = answer
    with subprocess.Popen([*COMMAND, "import", *flags], stderr=subprocess.DEVNULL) as first:
        assert in_flight.wait(120)
        first.kill()
    killed.set()
    twice = sink.requests[answered].spans
    assert cli("import", *flags).status == 0
    assert ids(sink.spans) == ids(convert(*flags) + twice)
    assert balance_of(sink.url).delivered == 8 * 10 * 12


@pytest.mark.real
def test_a_backend_that_is_down_is_reported_within_15_seconds():
    """This test is marked `real` because it waits by the real clock."""
    failures = [HANG, RESET, Reply(500), Reply(503), Reply(503, headers={"retry-after": "1"})]

    def attempt(sink):
        started = time.monotonic()
        result = cli_process("import", SESSION, "--close", "--endpoint", sink.url)
        # From the first request where there is one, since a loaded machine may take long to start Python.
        return result, time.monotonic() - (sink.requests[0].time if sink.requests else started)

    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        sinks = [stack.enter_context(Sink(lambda request, reply=reply: reply)) for reply in failures]
        sinks += [stack.enter_context(each) for each in (GrpcSink(lambda request: HANG), GrpcSink(), Sink())]
        sinks[-1].stop()
        sinks[-2].stop()
        for result, seconds in pool.map(attempt, sinks):
            assert result.status == 1, (seconds, result.err)
            assert seconds < 15, (seconds, result.err)
            assert "error: cannot deliver to" in result.err
            assert "Nothing was lost" in result.err
