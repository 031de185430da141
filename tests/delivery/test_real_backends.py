"""Real transcripts go through the real Collector into the real Jaeger."""

import json
import subprocess

import pytest

from tests.delivery.making import SESSION, deliver, encoded, numbers_of
from tests.support.places import shared
from tests.support.running import COMMAND, cli, convert, wait_for
from tests.support.spans import assert_sound, by_id, spans_of

pytestmark = pytest.mark.real


def projects():
    return sorted(shared("corpus", "claude-code-real").glob("project-*"))


def assert_arrived(jaeger, expected):
    wait_for(lambda: len(jaeger.spans("claude-code")) >= len(expected), 120, "the arrival of every span")
    stored = [span for trace in {span.trace for span in expected} for span in jaeger.trace(trace)]
    assert_sound(stored)
    assert len(stored) == len(expected) > 1000

    def essentials(span):
        return span.trace, span.parent, span.name, span.failed, span.start // 1000, span.get("gen_ai.tool.call.result")

    assert {key: essentials(s) for key, s in by_id(stored).items()} == {s.id: essentials(s) for s in expected}


@pytest.mark.third_party
@pytest.mark.parametrize("content", ["none", "full"])
@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_every_span_comes_back(collector, jaeger, protocol, content):
    endpoint = f"grpc://{collector.grpc_address}" if protocol == "grpc" else collector.url
    result = cli("import", *projects(), "--close", "--endpoint", endpoint, "--protocol", protocol, "--content", content)
    assert result.status == 0, result.err
    assert_arrived(jaeger, convert(*projects(), "--content", content))


@pytest.mark.third_party
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_jaeger_stopped_and_restarted_midway(collector, jaeger, protocol):
    endpoint = f"grpc://{collector.grpc_address}" if protocol == "grpc" else collector.url
    flags = ["--close", "--content", "full", "--endpoint", endpoint]
    first = subprocess.Popen([*COMMAND, "import", *projects()[:5], *flags])
    wait_for(lambda: jaeger.spans("claude-code"))
    jaeger.stop()
    assert first.wait() == 0
    assert cli("import", *projects(), *flags).status == 0
    collector.stop(kill=True)
    collector.start()
    jaeger.start()
    assert_arrived(jaeger, convert(*projects(), "--content", "full"))


def test_jaeger_shows_a_span_that_was_sent_twice_once(jaeger):
    for _ in range(2):
        assert cli("import", SESSION, "--close", "--again", "--endpoint", jaeger.url).status == 0
    expected = convert(SESSION)
    shown = spans_of([json.loads(jaeger.get(f"/api/v3/traces/{expected[0].trace}"))["result"]])
    assert sorted(span.id for span in shown) == sorted(span.id for span in expected)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_span_that_jaeger_can_never_store_blocks_nothing(jaeger, protocol):
    url = jaeger.url if protocol == "http" else f"grpc://{jaeger.grpc_address}"
    balance, _ = deliver(url, encoded([20], padding=70_000) + encoded(range(20)))
    assert balance.delivered == 20
    assert balance.refused == {"an attribute is above Jaeger's limit of 65000 bytes": 1}
    assert numbers_of(jaeger.trace((b"t" * 16).hex())) == list(range(20))
