"""The team stack, with the real nginx, Collector, Jaeger and OpenSearch. `make test-cluster` is the large version."""

import json
import time
from pathlib import Path

import pytest

from tests.support.backends import Jaeger
from tests.support.cluster import Cluster
from tests.support.opensearch import running_opensearch
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert, wait_for
from tests.support.team import (
    Sender,
    broken_traces,
    expected_traces,
    make_team,
    send_with_kills,
    wait_until_stored,
)
from tests.support.transcripts import Writer

pytestmark = [pytest.mark.real, pytest.mark.timeout(1500)]

RELEASED_CONFIG = Path(__file__).with_name("released-jaeger-opensearch.yaml")
TIMEOUT = 400


@pytest.fixture(scope="module")
def node():
    with running_opensearch(quick_start=True) as running:
        yield running


@pytest.fixture(autouse=True)
def long_timeout(home, monkeypatch):
    """Let an import wait for a Jaeger that waits for OpenSearch to make an index."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", str(TIMEOUT * 1000))


@pytest.fixture
def opensearch(node):
    node.empty()
    return node


@pytest.fixture
def cluster(tmp_path, opensearch):
    with Cluster(tmp_path, opensearch) as running:
        yield running


def assert_whole(jaeger, expected):
    wait_for(lambda: not broken_traces(jaeger, expected), TIMEOUT, "the return of every trace, whole and once")


def search(jaeger, attributes):
    """Return the ids of the traces that a search of the last two years finds, as Jaeger's page sends it."""
    now = int(time.time() * 1e6)
    start = now - 730 * 86_400 * 10**6
    answer = jaeger.get("/api/traces", service="claude-code", tags=json.dumps(attributes), start=start, end=now)
    return {trace["traceID"] for trace in json.loads(answer)["data"]}


def test_old_and_new_traces_are_whole_after_a_gateway_and_a_jaeger_are_killed(tmp_path, cluster):
    senders = make_team(tmp_path, size=4, spans=4000)
    expected = expected_traces(senders)
    total = sum(map(len, expected.values()))

    send_with_kills(cluster, senders, total, TIMEOUT)

    assert_whole(cluster.reader, expected)
    assert cluster.opensearch.stored_spans() == total
    assert search(cluster.reader, {"user.name": "developer-1"}) == set(expected_traces(senders[1:2]))
    # The sessions are of four ages. Each month has one shard for spans, and at most one for services.
    shards = cluster.opensearch.request("GET", "/_cat/shards?format=json")
    assert len(shards) <= 10
    assert {shard["state"] for shard in shards} == {"STARTED"}


def test_an_old_history_is_listed_and_keeps_every_value(tmp_path, cluster):
    history = tmp_path / "history"
    session = Writer(history, start=time.time() - 400 * 86_400)
    session.prompt("Make the tests pass. " * 100)
    session.call(failed=True)
    session.respond({"type": "text", "text": "€" * 19_000}, cache_read_input_tokens=5_000_000_000)
    session.stop()
    sender = Sender(tmp_path / "developer", history)
    expected = {span.id: span for span in convert(history, "--content", "full")}
    (trace,) = {span.trace for span in expected.values()}

    sender.send(cluster, "--content", "full")

    assert_whole(cluster.reader, {trace: sorted(expected)})
    wait_for(lambda: "claude-code" in cluster.reader.get("/api/v3/services"), TIMEOUT, "the listing of the service")
    for stored in cluster.reader.trace(trace):
        sent = expected[stored.id]
        assert (stored.parent, stored.name, stored.failed) == (sent.parent, sent.name, sent.failed)
        # Jaeger stores a list as text.
        scalars = {name: value for name, value in sent.attributes.items() if not isinstance(value, list)}
        assert {name: repr(stored[name]) for name in scalars} == {name: repr(sent[name]) for name in scalars}
    assert search(cluster.reader, {"gen_ai.tool.name": "Bash", "error.type": "tool_error"}) == {trace}
    assert search(cluster.reader, {"gen_ai.tool.name": "Read"}) == set()


def test_while_opensearch_is_down_only_a_span_that_one_killed_jaeger_had_is_lost(tmp_path, cluster):
    killed, survivor = cluster.jaegers
    (sender,) = make_team(tmp_path, size=1, spans=1500)  # This is more than Jaeger accepts before it waits.
    expected = expected_traces([sender])
    only_to_killed = Writer(tmp_path / "only-to-killed").round().path

    cluster.opensearch.stop(kill=True)
    try:
        assert cli("import", only_to_killed, "--close", "--endpoint", killed.url).status == 0
        sender.send(cluster)
        killed.stop(kill=True)
    finally:
        cluster.opensearch.start()

    assert_whole(survivor, expected)
    killed.start()
    assert killed.trace(convert(only_to_killed)[0].trace) == []


def test_the_daily_indices_of_the_first_release_open_after_the_upgrade(tmp_path, opensearch):
    session = RECORDINGS / "claude-code" / "subagent"
    spans = convert(session)
    with Jaeger(tmp_path / "released", [RELEASED_CONFIG], OPENSEARCH_URL=opensearch.url) as released:
        for _ in range(2):
            assert cli("import", session, "--close", "--again", "--endpoint", released.url).status == 0
        wait_for(lambda: opensearch.stored_spans() >= 2 * len(spans), TIMEOUT, "the storing of both copies")
    opensearch.request("POST", "/_refresh")

    with Cluster(tmp_path, opensearch) as cluster:
        assert cluster.reader.trace(spans[0].trace) == []
        for _ in range(2):
            assert json.loads(opensearch.run_script("opensearch-upgrade.sh"))["failures"] == []
        opensearch.request("DELETE", "/otel-bridge-jaeger-*-*-*-*")

        assert wait_until_stored(cluster, len(spans), TIMEOUT) == len(spans)
        assert_whole(cluster.reader, expected_traces([Sender(tmp_path / "developer", session)]))
        assert "claude-code" in cluster.reader.get("/api/v3/services")
