"""The shipped configuration files, in the real Collector and the real Jaeger."""

import re
import socket
from collections import Counter
from urllib.request import ProxyHandler, build_opener

import pytest

from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.protobuf import Encoder
from otel_bridge.model.span import Span, SpanEvent
from tests.delivery.making import deliver
from tests.support.backends import CONFIGS, Collector, Jaeger, write_gateway_files
from tests.support.places import RECORDINGS, ROOT
from tests.support.running import cli, convert, free_port, wait_for

SESSIONS = RECORDINGS / "claude-code"
# Some other recordings are one script run twice, and so share their ids.
DISTINCT = [
    SESSIONS / name
    for name in ("subagent", "failing_tool", "mcp_tool", "parallel_same_tool", "permission_denied", "multi_turn")
]
STACKS = [
    (Collector, ["collector.yaml"]),
    (Collector, ["collector.yaml", "collector-metrics.yaml"]),
    (Collector, ["gateway.yaml"]),
    (Collector, ["gateway.yaml", "collector-metrics.yaml"]),
    (Collector, ["gateway.yaml", "gateway-two-jaegers.yaml"]),
    (Collector, ["gateway.yaml", "gateway-two-jaegers.yaml", "collector-metrics.yaml"]),
    (Jaeger, ["jaeger.yaml"]),
    (Jaeger, ["jaeger.yaml", "jaeger-metrics.yaml"]),
    (Jaeger, ["jaeger-opensearch.yaml"]),
    (Jaeger, ["jaeger-opensearch.yaml", "jaeger-metrics.yaml"]),
]


@pytest.fixture
def nowhere():
    """A port that is ours and takes no connection, in place of the defaults, which are names in a compose network."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        yield {
            "JAEGER_ADDRESS": address,
            "SECOND_JAEGER_ADDRESS": address,
            "PROMETHEUS_URL": f"http://{address}",
            "OPENSEARCH_URL": f"http://{address}",
        }


@pytest.fixture
def gateway_files(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "ca.pem"))
    return write_gateway_files(tmp_path)


def send(gateway, protocol, token, *sessions):
    endpoint = f"grpcs://{gateway.grpc_address}" if protocol == "grpc" else gateway.url.replace("http", "https")
    header = [] if token is None else ["--header", f"Authorization=Bearer {token}"]
    # With a name for the account, all tokens share one queue.
    return cli("import", *sessions, "--close", "--endpoint", endpoint, "--account", "team", *header)


def assert_holds_once(jaeger, expected):
    wait_for(lambda: len(jaeger.spans("claude-code")) >= len(expected), 120, "the arrival of every span")
    assert sorted(span.id for span in jaeger.spans("claude-code")) == sorted(span.id for span in expected)


def test_every_shipped_file_is_validated_and_documented():
    files = {path.relative_to(CONFIGS).as_posix(): path.read_text() for path in CONFIGS.rglob("*") if path.is_file()}
    stack_files = {name for name, text in files.items() if re.search(r"^(extensions|exporters):", text, re.MULTILINE)}
    assert stack_files == {name for _, names in STACKS for name in names}
    variables = {name for text in files.values() for name in re.findall(r"\$\{(?:env:)?([A-Z][A-Z_]*)", text)}
    entries = {"grafana/" if name.startswith("grafana/") else name for name in files}
    page = (ROOT / "docs" / "backends.md").read_text()
    assert [name for name in entries | variables if f"`{name}`" not in page] == []


@pytest.mark.real
@pytest.mark.parametrize(("program", "names"), STACKS, ids=["+".join(names) for _, names in STACKS])
def test_the_configuration_is_valid(tmp_path, gateway_files, nowhere, program, names):
    done = program(tmp_path, names, **gateway_files, **nowhere).validate()
    assert done.returncode == 0, done.stderr
    (tmp_path / "misspelt.yaml").write_text("receivers: {otlp: {protocol: {}}}")
    assert program(tmp_path, [*names, tmp_path / "misspelt.yaml"], **gateway_files, **nowhere).validate().returncode


@pytest.mark.real
def test_the_collector_serves_calls_errors_and_durations_per_tool(tmp_path, jaeger):
    port = free_port()
    variables = {"JAEGER_ADDRESS": jaeger.grpc_address, "METRICS_PORT": str(port), "METRICS_INTERVAL": "200ms"}
    spans = convert(*DISTINCT)
    tools = [span for span in spans if span.kind == "tool"]

    def per_tool(metric, *labels):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
            lines = response.read().decode().splitlines()
        sums = Counter()
        for line in lines:
            tool = re.search(r'span_name="execute_tool (.*?)"', line)
            if tool and line.startswith(f"traces_span_metrics_{metric}{{") and all(each in line for each in labels):
                assert f'gen_ai_tool_name="{tool[1]}"' in line
                assert all(label in line for label in ('otel_bridge_kind="tool"', "otel_bridge_timing=", "span_kind="))
                sums[tool[1]] += float(line.rpartition(" ")[2])
        return sums

    with Collector(tmp_path / "collector", ["collector.yaml", "collector-metrics.yaml"], **variables) as collector:
        assert cli("import", *DISTINCT, "--close", "--endpoint", collector.url).status == 0
        calls = Counter(span["gen_ai.tool.name"] for span in tools)
        wait_for(lambda: per_tool("calls_total") == calls, 30, "a count of every tool call")
        failures = Counter(span["gen_ai.tool.name"] for span in tools if span.failed)
        assert per_tool("calls_total", 'status_code="STATUS_CODE_ERROR"') == failures != Counter()
        took = {name: sum(span.ms for span in tools if span["gen_ai.tool.name"] == name) for name in calls}
        assert per_tool("duration_milliseconds_sum") == pytest.approx(took)
        assert_holds_once(jaeger, spans)


@pytest.mark.real
@pytest.mark.parametrize(("protocol", "refusal"), [("http", "HTTP 401"), ("grpc", "UNAUTHENTICATED")])
def test_a_gateway_refuses_a_wrong_token_and_no_span_is_lost(tmp_path, jaeger, gateway_files, protocol, refusal):
    refused = SESSIONS / "subagent"
    accepted = SESSIONS / "failing_tool"
    variables = gateway_files | {"JAEGER_ADDRESS": jaeger.grpc_address}
    with Collector(tmp_path / "gateway", ["gateway.yaml"], **variables) as gateway:
        assert send(gateway, protocol, "first-token", accepted).status == 0
        for token in ("wrong-token", "laptop", "", None):
            result = send(gateway, protocol, token, refused)
            assert result.status == 1
            assert refusal in result.err
        assert_holds_once(jaeger, convert(accepted))
        # The refused spans come out of the outbox: their files are not named again.
        assert send(gateway, protocol, "second-token", accepted).status == 0
        assert_holds_once(jaeger, convert(accepted, refused))


@pytest.mark.real
def test_a_token_can_be_withdrawn_without_a_restart(tmp_path, gateway_files, nowhere):
    with Collector(tmp_path / "gateway", ["gateway.yaml"], **gateway_files, **nowhere) as gateway:
        assert send(gateway, "http", "third-token", SESSIONS / "subagent").status == 0
        (tmp_path / "tokens").write_text("new-token\n")
        wait_for(lambda: send(gateway, "http", "new-token", SESSIONS / "single_tool").status == 0)
        assert "HTTP 401" in send(gateway, "http", "third-token", SESSIONS / "failing_tool").err


@pytest.mark.real
def test_two_gateways_keep_their_spans_through_an_outage_and_a_kill(tmp_path, jaeger, gateway_files):
    variables = gateway_files | {"JAEGER_ADDRESS": jaeger.grpc_address}
    with (
        Collector(tmp_path / "first", ["gateway.yaml"], **variables) as first,
        Collector(tmp_path / "second", ["gateway.yaml"], **variables) as second,
    ):
        jaeger.stop()
        assert send(first, "http", "first-token", *DISTINCT[::2]).status == 0
        assert send(second, "grpc", "second-token", *DISTINCT[1::2]).status == 0
        for gateway in (first, second):
            gateway.stop(kill=True)
            gateway.start()
        jaeger.start()
        assert_holds_once(jaeger, convert(*DISTINCT))


@pytest.mark.real
@pytest.mark.parametrize("name", ["collector.yaml", "gateway.yaml"])
def test_text_too_long_for_jaeger_is_cut_and_does_not_stop_the_queue(tmp_path, jaeger, gateway_files, name):
    """As another program might send it. Ours never does."""
    text = "€" * 30_000
    span = Span(b"t" * 16, b"s" * 8, b"", "span", 1, 2, {"a": text, "error.type": "x"}, "test", error=text)
    span.events = [SpanEvent("event", 1, {"a": text})]
    with Collector(tmp_path / "collector", [name], **gateway_files, JAEGER_ADDRESS=jaeger.grpc_address) as collector:
        url = collector.url.replace("http", "https") if name == "gateway.yaml" else collector.url
        encoded = Encoder(Resources("", {"b": text})).encode(span)
        assert deliver(url, [encoded], headers={"authorization": "Bearer first-token"})[0].delivered == 1
        (stored,) = wait_for(lambda: jaeger.trace(span.trace_id.hex()))
    assert {stored["a"], stored.resource["b"], stored.events[0][2]["a"], stored.message * 20} == {"€" * 20_000}


@pytest.mark.real
def test_jaeger_works_without_the_prometheus_that_only_a_profile_starts(tmp_path, nowhere):
    with Jaeger(tmp_path / "jaeger", ["jaeger.yaml", "jaeger-metrics.yaml"], **nowhere) as jaeger:
        assert cli("import", DISTINCT[0], "--close", "--endpoint", jaeger.url).status == 0
        assert_holds_once(jaeger, convert(DISTINCT[0]))
