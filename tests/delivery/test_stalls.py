"""No answer of a backend holds up the spans that come after it."""

import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import trustme

from otel_bridge.delivery.answers import Verdict
from tests.delivery.making import SESSION, balance_of, deliver, encoded, numbers_of, partial_success
from tests.delivery.test_answers import answers_to, sink_for
from tests.support.running import cli
from tests.support.sink import GrpcReply, Reply, Sink

TEXT = {"content-type": "text/plain"}
OK = b"HTTP/1.1 200 OK\r\n"


@contextmanager
def trickling(start, piece, tls=None):
    """Yield the port of a server that answers with `start`, and then with `piece` for as long as anybody listens."""

    def serve():
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(start)
            while True:
                connection.sendall(piece)
                time.sleep(0.02)

    plain = socket.create_server(("127.0.0.1", 0))
    with tls.wrap_socket(plain, server_side=True) if tls else plain as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    ("start", "piece", "reason"),
    [
        (OK + b"\r\n", b": ping\n\n", "the answer did not end within 0.3 s"),
        (OK + b"transfer-encoding: chunked\r\n\r\n", b"1\r\n \r\n", "the answer did not end within 0.3 s"),
        (OK + b"x-slow: ", b"x", "no answer within 0.3 s"),
        (b"HTTP/1.1 401 No\r\n\r\n", b" ", "HTTP 401: check the credentials"),
    ],
    ids=["body", "chunks", "header", "error"],
)
def test_an_answer_that_trickles_on_is_given_up(start, piece, reason):
    with trickling(start, piece) as port:
        balance, _ = deliver(f"http://127.0.0.1:{port}", encoded([0]), timeout=0.3)
    assert balance.waiting == 1
    assert balance.problem == reason


@pytest.mark.timeout(30)
def test_an_answer_that_trickles_on_over_tls_is_given_up(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with trickling(OK + b"\r\n", b" ", tls) as port:
        _, problem = deliver(f"https://127.0.0.1:{port}", encoded([0]), timeout=1, certificate=f"{tmp_path}/ca.pem")
    assert problem.verdict is Verdict.SERVER_ERROR


@pytest.mark.parametrize(
    "reply",
    [
        GrpcReply("FAILED_PRECONDITION"),
        GrpcReply("ALREADY_EXISTS"),
        GrpcReply("RESOURCE_EXHAUSTED", "TRACE_TOO_LARGE: max size of trace exceeded"),
        Reply(429, b"grpc: received message larger than max (5 vs. 4)", TEXT),
    ],
)
def test_a_final_refusal_costs_only_the_span_at_fault(reply):
    with sink_for(reply) as sink:
        sink.answer = answers_to({7}.__contains__, reply)
        balance, _ = deliver(sink.url, encoded(range(10)))
    assert numbers_of(sink.spans) == [0, 1, 2, 3, 4, 5, 6, 8, 9]
    assert sum(balance.refused.values()) == 1


@pytest.mark.parametrize("code", ["RESOURCE_EXHAUSTED", "OUT_OF_RANGE", "DATA_LOSS"])
def test_spans_that_may_never_be_taken_wait_behind_the_others(code):
    reply = GrpcReply(code)
    with sink_for(reply) as sink:
        sink.answer = answers_to({0}.__contains__, reply)
        deliver(sink.url, encoded([0]))
        balance, _ = deliver(sink.url, encoded([1]))
    assert numbers_of(sink.spans) == [1]
    assert balance.waiting == 1


def test_refused_spans_can_be_discarded_and_stay_counted(sink):
    sink.answer = answers_to({1, 2}.__contains__, Reply(400, b"too old", TEXT))
    deliver(sink.url, encoded(range(5)))
    with Sink(lambda request: Reply(400)) as other:
        deliver(other.url, encoded([0]))
        result = cli("flush", "--discard-refused", "--endpoint", sink.url)
        assert balance_of(other.url).refused == {"HTTP 400": 1}

    assert result.status == 0
    assert result.err == f"Discarded 2 spans that {sink.url}/v1/traces had refused.\n"
    balance = balance_of(sink.url)
    assert balance.dropped == {"discarded after the backend refused: HTTP 400: too old": 2}
    assert balance.refused == {}
    assert deliver(sink.url, encoded(range(5)))[0] == balance
    assert "no refused spans" in cli("flush", "--discard-refused", "--endpoint", sink.url).err


def test_discarding_leaves_the_spans_that_wait_and_those_that_are_refused_only_now(sink):
    sink.answer = lambda request: Reply(503)
    deliver(sink.url, encoded([0]))
    sink.answer = lambda request: Reply(400)
    assert cli("flush", "--discard-refused", "--endpoint", sink.url).status == 1
    assert balance_of(sink.url).refused == {"HTTP 400": 1}


@pytest.mark.parametrize("kind", [Reply, GrpcReply])
def test_a_warning_that_comes_with_a_success_is_shown(kind):
    reply = kind(body=partial_success(0, "this API is deprecated"))
    with sink_for(reply) as sink:
        sink.answer = lambda request: reply
        result = cli("import", SESSION, "--close", "--endpoint", sink.url)
        assert result.status == 0
        assert "with a warning (this API is deprecated)." in result.err
        assert "with a warning (this API is deprecated)." in cli("status", "--endpoint", sink.url).out
