"""Each kind of answer, over HTTP and gRPC, has its own effect on the spans."""

import socket
import threading
from contextlib import closing, suppress
from email.utils import formatdate

import pytest
from google.protobuf.any_pb2 import Any
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otel_bridge.delivery.answers import Verdict
from otel_bridge.delivery.balance import Balance
from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.sender import Sender
from tests.delivery.making import deliver, encoded, numbers_of, outbox_for, partial_success
from tests.support.sink import HANG, RESET, GrpcReply, GrpcSink, Reply, Sink
from tests.support.stored import stored_bytes

HTML = {"content-type": "text/html"}
JSON = {"content-type": "application/json"}
UNAVAILABLE = Verdict.UNAVAILABLE
MISCONFIGURED = Verdict.MISCONFIGURED


def sink_for(reply):
    return GrpcSink() if isinstance(reply, GrpcReply) else Sink()


def answers_to(is_bad, reply):
    return lambda request: reply if any(map(is_bad, numbers_of(request.spans))) else None


@pytest.mark.parametrize(
    ("reply", "verdict", "reason"),
    [
        *((Reply(status), UNAVAILABLE, f"HTTP {status}") for status in (408, 429, 502, 503, 504)),
        (Reply(500, Status(message="disk failed").SerializeToString()), Verdict.SERVER_ERROR, "HTTP 500: disk failed"),
        (RESET, UNAVAILABLE, "reset"),
        (Reply(401), MISCONFIGURED, "HTTP 401: check the credentials"),
        (Reply(403, b"<html>No.</html>", HTML), MISCONFIGURED, "HTTP 403: check the credentials"),
        (Reply(404), MISCONFIGURED, "check the endpoint's path"),
        (Reply(415), MISCONFIGURED, "HTTP 415"),
        (Reply(400, b"Client sent an HTTP request to an HTTPS server.", {"content-type": ""}), MISCONFIGURED, "HTTPS"),
        (Reply(200, b"<p>Sign in</p>", HTML), MISCONFIGURED, "a web page"),
        (Reply(200, b"\n<!DOCTYPE html><title>Jaeger UI</title>"), MISCONFIGURED, "a web page"),
        (Reply(200, b"\xef\xbb\xbf<html>", {"content-type": "text/plain"}), MISCONFIGURED, "a web page"),
        *((GrpcReply(code), UNAVAILABLE, code) for code in ("UNAVAILABLE", "ABORTED", "CANCELLED")),
        *((GrpcReply(code), MISCONFIGURED, code) for code in ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED")),
        (GrpcReply("INTERNAL", "disk failed"), Verdict.SERVER_ERROR, "gRPC INTERNAL: disk failed"),
    ],
)
def test_spans_wait_and_arrive_once_afterwards(reply, verdict, reason):
    with sink_for(reply) as sink:
        sink.script(reply)
        balance, problem = deliver(sink.url, encoded(range(5)))
        assert balance.waiting == 5
        assert problem.verdict == verdict
        assert reason in balance.problem
        assert deliver(sink.url, [])[0] == Balance(added=5, delivered=5)
        assert numbers_of(sink.spans) == list(range(5))


@pytest.mark.parametrize("kind", [Sink, GrpcSink])
def test_a_backend_that_hangs_or_is_gone(kind):
    with kind(lambda request: HANG) as sink:
        assert deliver(sink.url, encoded([0]), timeout=0.2)[1].verdict is UNAVAILABLE
        sink.stop()
        assert "refused" in deliver(sink.url, [])[0].problem.lower()
        sink.script()
        sink.start()
        assert deliver(sink.url, [])[0].delivered == len(sink.spans) == 1


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed_and_is_no_success(sink, status):
    with Sink() as target:
        sink.script(Reply(status, headers={"location": f"{target.url}/login?state=private"}))
        balance, problem = deliver(sink.url, encoded([0]))
    assert balance.waiting == 1
    assert problem.verdict == MISCONFIGURED
    assert target.requests == []
    assert balance.problem == f"HTTP {status}: redirected to {target.url}/login; check the endpoint"


@pytest.mark.parametrize(
    "reply",
    [
        Reply(202),
        Reply(204),
        Reply(200, b"{}", JSON),
        Reply(200, b"[1]", JSON),
        Reply(200, b"OK", {"content-type": "text/plain"}),
        Reply(200, b"", HTML),  # what web frameworks send for a handler that returns nothing
    ],
)
def test_other_ways_to_say_yes(reply):
    with sink_for(reply) as sink:
        sink.script(reply)
        assert deliver(sink.url, encoded([0]))[0] == Balance(added=1, delivered=1)


@pytest.mark.parametrize(
    ("reply", "rejected"),
    [
        (Reply(200, partial_success(2)), {"too old": 2}),
        (Reply(200, partial_success(99, "")), {"no reason given": 5}),
        (Reply(200, b'{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "too old"}}', JSON), {"too old": 2}),
        (Reply(200, b'{"partial_success": {"rejected_spans": 2}}', JSON), {"no reason given": 2}),
        (Reply(200, partial_success(2, "long " * 20_000)), {("long " * 40)[:199] + "…": 2}),
        (GrpcReply(body=partial_success(2)), {"too old": 2}),
    ],
)
def test_a_partial_success_is_counted_and_not_sent_again(reply, rejected):
    with sink_for(reply) as sink:
        sink.script(reply)
        balance, _ = deliver(sink.url, encoded(range(5)))
        assert balance.rejected == rejected
        assert balance.waiting == 0
        assert len(sink.requests) == 1


def retry_info(seconds):
    detail = Any()
    detail.Pack(RetryInfo(retry_delay={"seconds": seconds}))
    return (("grpc-status-details-bin", Status(details=[detail]).SerializeToString()),)


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (Reply(429, headers={"retry-after": "7"}), 7),
        (Reply(429, headers={"retry-after": "1.5"}), 1.5),
        *((Reply(503, headers={"retry-after": text}), 0) for text in ("soon", "-3", "nan", formatdate(0))),
        (GrpcReply("UNAVAILABLE", trailers=retry_info(7)), 7),
        (GrpcReply("RESOURCE_EXHAUSTED", trailers=retry_info(7)), 7),
    ],
)
def test_retry_after(reply, seconds):
    with sink_for(reply) as sink:
        sink.script(reply)
        assert deliver(sink.url, encoded([0]))[1].retry_after == seconds


def test_a_date_in_retry_after_is_read_by_the_backends_clock(sink, monkeypatch):
    monkeypatch.setattr("http.server.BaseHTTPRequestHandler.date_time_string", lambda _: formatdate(4e9, usegmt=True))
    sink.script(Reply(503, headers={"retry-after": formatdate(4e9 + 20, usegmt=True)}))
    assert deliver(sink.url, encoded([0]))[1].retry_after == 20


@pytest.mark.parametrize("status", [413, 400])  # the Collector says 400
def test_requests_are_split_until_they_fit(sink, status):
    sink.answer = lambda request: Reply(status) if request.size > 100_000 else None
    balance, _ = deliver(sink.url, encoded(range(300), padding=5000) + encoded([300], padding=120_000))
    assert numbers_of(sink.spans) == list(range(300))
    assert balance.refused == {f"HTTP {status}": 1}


def test_the_size_that_was_too_large_is_remembered(sink):
    sink.answer = lambda request: Reply(413) if request.size > 100_000 else None
    deliver(sink.url, encoded(range(1000), padding=5000))
    assert sum(request.size > 100_000 for request in sink.requests) < 6


def test_the_limit_of_a_real_grpc_server():
    with GrpcSink(options=[("grpc.max_receive_message_length", 100_000)]) as sink:
        balance, _ = deliver(sink.url, encoded(range(300), padding=5000) + encoded([300], padding=120_000))
    assert numbers_of(sink.spans) == list(range(300))
    assert balance.undeliverable == 1
    assert balance.waiting == 0


@pytest.mark.parametrize("reply", [RESET, HANG], ids=["a proxy that hangs up on large requests", "a slow uplink"])
def test_requests_shrink_when_large_ones_get_no_answer(sink, reply):
    sink.answer = lambda request: reply if request.size > 200_000 else None
    deliver(sink.url, encoded(range(12), padding=40_000), steps=8, timeout=1)
    assert set(numbers_of(sink.spans)) == set(range(12))


def test_requests_start_small_and_grow_to_what_grpc_takes(sink):
    deliver(sink.url, encoded(range(300), padding=50_000), timeout=100)
    sizes = [request.size for request in sink.requests]
    assert sizes[0] < 600_000 < 2_500_000 < max(sizes) < 4 * 2**20


@pytest.mark.parametrize(
    "bad",
    [{117}, set(range(0, 200, 9)), set(range(120)), set(range(60, 200))],
    ids=["one", "scattered", "the oldest", "the newest"],
)
def test_refused_spans_are_set_aside_and_block_no_others(sink, bad):
    sink.answer = answers_to(bad.__contains__, Reply(400, b"bad span", {"content-type": "text/plain"}))
    balance, _ = deliver(sink.url, encoded(range(200)))
    assert numbers_of(sink.spans) == sorted({*range(200)} - bad)
    assert balance.refused == {"HTTP 400: bad span": len(bad)}


@pytest.mark.parametrize("reply", [Reply(400), Reply(422), Reply(413), GrpcReply("INVALID_ARGUMENT")])
def test_a_backend_that_refuses_everything_is_not_asked_span_by_span(reply, monkeypatch):
    monkeypatch.setattr("otel_bridge.delivery.sender._MAX_REFUSALS", 20)
    with sink_for(reply) as sink:
        sink.answer = lambda request: reply
        balance, _ = deliver(sink.url, encoded(range(1000)))
        assert sum(balance.refused.values()) == 1000
        assert len(sink.requests) < 50


def test_a_span_that_breaks_the_server_holds_back_only_the_smallest_request(sink):
    sink.answer = answers_to({617}.__contains__, Reply(500))
    balance, _ = deliver(sink.url, encoded(range(1000), padding=700), steps=20)
    assert 1 <= balance.waiting <= 22
    assert len(sink.spans) == 1000 - balance.waiting
    later, _ = deliver(sink.url, encoded([1000]))
    assert later.delivered == balance.delivered + 1


def test_a_long_spell_of_server_errors_sets_nothing_aside(sink):
    sink.answer = lambda request: Reply(500)
    assert deliver(sink.url, encoded(range(20)), steps=40)[0].waiting == 20
    sink.script()
    assert deliver(sink.url, [])[0] == Balance(added=20, delivered=20)


def test_an_acceptance_that_cannot_be_written_down_is_not_asked_for_again(sink, monkeypatch):
    def on_a_full_disk(*_):
        raise OutboxError("the disk is full")

    outbox, endpoint = outbox_for(sink.url)
    with closing(outbox), closing(Sender(outbox, endpoint)) as sender:
        outbox.add(encoded(range(3)))
        with monkeypatch.context() as patch:
            patch.setattr(outbox, "remove", on_a_full_disk)
            assert [sender.step().reason for _ in range(3)] == ["the disk is full"] * 3
        assert sender.step() is None
        assert outbox.balance().delivered == 3
        assert numbers_of(sink.spans) == [0, 1, 2]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_backends_words_carry_no_credential_and_no_escape_code(protocol, home):
    words = "neither hunter2hunter2 nor query-key-1 \x1b[2J will do"
    reply = GrpcReply("UNAUTHENTICATED", words) if protocol == "grpc" else Reply(401, words.encode(), JSON)
    with sink_for(reply) as sink:
        sink.script(reply)
        headers = {"authorization": "Key hunter2hunter2"}
        balance, _ = deliver(f"{sink.url}?key=query-key-1", encoded([0]), headers=headers)
    assert "neither [masked] nor [masked]" in balance.problem
    assert balance.problem.isprintable()
    stored = stored_bytes(home)
    assert not any(secret in stored for secret in (b"hunter2", b"query-key"))


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0\r\n", b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n"])
def test_an_answer_that_is_cut_off_or_is_not_http_is_no_success(answer):
    def serve():
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(answer)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(65536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        assert deliver(f"http://127.0.0.1:{server.getsockname()[1]}", encoded([0]))[0].waiting == 1


def test_the_wrong_protocol_for_a_port_is_named(sink):
    with GrpcSink() as grpc_sink:
        assert "use grpc://" in deliver(grpc_sink.url.replace("grpc", "http"), encoded([0]))[0].problem
    assert "use http://" in deliver(sink.url.replace("http", "https"), encoded([0]))[0].problem
    assert deliver(sink.url.replace("http", "grpc"), encoded([0]))[0].waiting == 1
