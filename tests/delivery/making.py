"""These helpers make spans to deliver, and check the balance that every delivery test ends with."""

from collections import Counter
from contextlib import closing

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.delivery.protobuf import Encoder
from otel_bridge.delivery.sender import Sender
from otel_bridge.model.span import Span
from otel_bridge.settings.folders import state_folder
from otel_bridge.settings.load import load_settings
from tests.support.places import RECORDINGS
from tests.support.spans import spans_of_protobuf

SESSION = RECORDINGS / "claude-code" / "subagent"
OTHER_SESSION = RECORDINGS / "claude-code" / "failing_tool"


def encoded(numbers, padding=0):
    """Return encoded spans, each with its number plus one as its id."""
    encode = Encoder(Resources("", {})).encode
    attributes = {"padding": "x" * padding} if padding else {}
    return [encode(Span(b"t" * 16, (n + 1).to_bytes(8), b"", "span", 1, 2, attributes, "test")) for n in numbers]


def numbers_of(spans):
    return sorted(int(span.id, 16) - 1 for span in spans)


def stored(outbox):
    """Return the numbers of the spans that wait."""
    return numbers_of(span for batch in outbox.next_batches(2**40) for span in spans_of_protobuf(batch.body))


def outbox_for(url, **flags):
    """Return the outbox and the endpoint that a command in this test would use."""
    endpoint = load_settings(endpoint=url, **flags).endpoint
    return Outbox(state_folder(), endpoint.name), endpoint


def balance_of(url):
    with closing(outbox_for(url)[0]) as outbox:
        return sum_checked(outbox.balance())


def sum_checked(balance):
    lost = Counter(balance.refused).total() + Counter(balance.rejected).total() + Counter(balance.dropped).total()
    assert balance.added == balance.delivered + balance.waiting + lost
    return balance


def deliver(url, spans, steps=1, **flags):
    """Send `spans` without pauses until none waits or `steps` have failed. Return the balance and the last problem."""
    outbox, endpoint = outbox_for(url, **flags)
    with closing(outbox), closing(Sender(outbox, endpoint)) as sender:
        outbox.add(spans)
        problem = None
        while steps and outbox.has_waiting():
            problem = sender.step()
            if problem is not None:
                steps -= 1
        return sum_checked(outbox.balance()), problem


def partial_success(rejected, message="too old"):
    fields = {"rejected_spans": rejected, "error_message": message}
    return ExportTraceServiceResponse(partial_success=fields).SerializeToString()
