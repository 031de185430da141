"""`status` calls an endpoint reachable only if nothing shows that it refuses spans."""

import pytest

from tests.delivery.making import deliver, encoded
from tests.support.running import cli
from tests.support.sink import GrpcReply, GrpcSink, Reply, Sink

TEXT = {"content-type": "text/plain"}


def endpoint_line(sink, *flags):
    result = cli("status", "--endpoint", sink.url, *flags)
    (line,) = [line for line in result.out.splitlines() if line.startswith("Endpoint")]
    return result.status, line.split(maxsplit=2)[2]


def like_mlflow(request):
    if "x-mlflow-experiment-id" not in request.headers:
        return Reply(422, b"x-mlflow-experiment-id: Field required", TEXT)
    return Reply(400) if not request.size else None


def test_a_missing_header_is_named():
    with Sink(like_mlflow) as sink:
        expected = "takes no spans: it refused a test request with HTTP 422: x-mlflow-experiment-id: Field required"
        assert endpoint_line(sink) == (1, expected)
        assert endpoint_line(sink, "--header", "x-mlflow-experiment-id=0") == (0, "is reachable")


def test_a_refusal_over_grpc_is_shown():
    with GrpcSink(lambda request: GrpcReply("INVALID_ARGUMENT", "unknown tenant")) as sink:
        assert endpoint_line(sink)[1].endswith("gRPC INVALID_ARGUMENT: unknown tenant")


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json"])
def test_a_backend_that_says_that_it_wants_spans_is_reachable(sink, protocol):
    sink.answer = lambda request: Reply(400, b"no spans found", TEXT)
    assert endpoint_line(sink, "--protocol", protocol) == (0, "is reachable")


def test_a_backend_that_has_taken_spans_may_refuse_the_test(sink):
    sink.answer = lambda request: None if request.spans else Reply(400)
    deliver(sink.url, encoded([0]))
    assert endpoint_line(sink) == (0, "is reachable")


def test_a_backend_that_passes_the_test_and_refuses_every_span(sink):
    sink.answer = lambda request: Reply(400) if request.spans else None
    deliver(sink.url, encoded([0]))
    assert endpoint_line(sink) == (1, "answers, but has taken none of the spans that it was sent")
