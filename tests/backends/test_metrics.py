"""The dashboard's queries, from a real Prometheus that reads real Collectors."""

import json
import re
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import mean
from urllib.request import Request

import pytest

from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.protobuf import Encoder
from otel_bridge.model.span import Span
from tests.backends.dashboard import DASHBOARD, PANELS, VARIABLES, read_choices, read_panel
from tests.delivery.making import deliver
from tests.support.backends import CONFIGS, Collector
from tests.support.places import RECORDINGS
from tests.support.prometheus import Prometheus
from tests.support.running import cli, convert, free_port, wait_for
from tests.support.servers import open_url
from tests.support.transcripts import MODEL, Writer

COST = "otel_bridge.cost_usd"
INPUT = "gen_ai.usage.input_tokens"
OUTPUT = "gen_ai.usage.output_tokens"
CACHE_WRITES = ("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens")
GROUPS = {
    "model": lambda span: span.get("gen_ai.response.model") or span.get("gen_ai.request.model") or "unknown",
    "agent": lambda span: span.resource["service.name"],
    "project": lambda span: span.get("otel_bridge.project", "unknown"),
    "user": lambda span: span.resource.get("user.name", "unknown"),
}
BUCKETS_MS = [0, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 320_000, 640_000]
# The recordings count as fresh, and a session from before this counts as late.
LATE_BEFORE = 1_500_000_000


def metrics_collector(folder, jaeger):
    return Collector(
        folder,
        ["collector.yaml", "collector-metrics.yaml"],
        JAEGER_ADDRESS=jaeger.grpc_address,
        METRICS_PORT=str(free_port()),
        METRICS_INTERVAL="200ms",
        METRICS_LATE_AFTER=f"{int(time.time()) - LATE_BEFORE}s",
    )


@pytest.fixture
def send(monkeypatch):
    """Give a function that imports files as a user, and returns the spans that it sent."""

    def send_as(user, collector, *paths, **variables):
        with monkeypatch.context() as patch:
            if user:
                patch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"user.name={user}")
            for name, value in variables.items():
                patch.setenv(name, value)
            result = cli("import", *paths, "--close", "--again", "--endpoint", collector.url)
            assert result.status == 0, result.err
            return convert(*paths)

    return send_as


def session_in(folder, project, **options):
    session = Writer(folder / project, cwd=f"/home/dev/{project}", **options)
    session.prompt()
    session.call("Read")
    session.call(failed=True)
    session.respond({"type": "text", "text": "So."}, cache_read_input_tokens=7000, cache_creation_input_tokens=900)
    session.stop()
    return session.path


def total(spans, *attributes):
    return sum(span.get(name, 0) for span in spans for name in attributes)


def grouped(spans, key, figure):
    """Return a figure for each group of spans, as a bar chart shows it: without those that are 0."""
    groups = defaultdict(list)
    for span in spans:
        groups[key(span)].append(span)
    return {name: figure(group) for name, group in groups.items() if figure(group)}


def percentile_95(spans):
    """Estimate it as Prometheus defines that: evenly within the bucket in which the rank falls."""
    rank = 0.95 * len(spans)
    upper = next(bound for bound in BUCKETS_MS[1:] if sum(span.ms <= bound for span in spans) >= rank)
    lower = BUCKETS_MS[BUCKETS_MS.index(upper) - 1]
    below = sum(span.ms <= lower for span in spans) if lower else 0
    within = sum(span.ms <= upper for span in spans) - below
    return lower + (upper - lower) * (rank - below) / within


def usage_figures(spans):
    """Work out, from the spans alone, what each panel on cost and tokens must show."""
    calls = [span for span in spans if span.kind == "model" and span.get("otel_bridge.purpose") != "remainder"]
    figures = {
        "Cost": {"": total(spans, COST)},
        "Input tokens": {"": total(spans, INPUT)},
        "Output tokens": {"": total(spans, OUTPUT)},
        "Input read from the cache": {"": total(spans, "gen_ai.usage.cache_read.input_tokens") / total(spans, INPUT)},
        "Tokens written to the cache": {"": total(spans, *CACHE_WRITES)},
        "Model calls": {"": len(calls)},
        "Calls without a price": {"": sum(INPUT in span.attributes and span.get(COST) is None for span in spans)},
    }
    for name, key in GROUPS.items():
        figures[f"Cost by {name}"] = grouped(spans, key, lambda group: total(group, COST))
        figures[f"Tokens by {name}"] = grouped(spans, key, lambda group: total(group, INPUT, OUTPUT))
    figures["Cost over time"] = figures["Cost by model"]
    figures["Tokens over time"] = figures["Tokens by model"]
    return figures


def call_figures(spans):
    """Work out, from the spans alone, what each panel on calls and durations must show."""

    def of_kind(kind, candidates):
        return [span for span in candidates if span.kind == kind]

    def tool(span):
        return span["gen_ai.tool.name"]

    def mean_ms(group):
        return mean(span.ms for span in group)

    tools = of_kind("tool", spans)
    timed = [span for span in spans if span["otel_bridge.timing"] != "unknown"]
    return {
        "Rounds by agent": grouped(of_kind("round", spans), GROUPS["agent"], len),
        "Tool calls": grouped(tools, tool, len),
        "Share of tool calls that failed": grouped(tools, tool, lambda group: mean(span.failed for span in group)),
        "Mean round": grouped(of_kind("round", timed), GROUPS["agent"], mean_ms),
        "Mean model call": grouped(of_kind("model", timed), lambda span: span.name, mean_ms),
        "Mean tool call": grouped(of_kind("tool", timed), tool, mean_ms),
        "Tool calls, 95th percentile (estimate)": grouped(of_kind("tool", timed), tool, percentile_95),
    }


def assert_shows(prometheus, figures, **filters):
    expected = {title: pytest.approx(values, rel=1e-9) for title, values in figures.items()}

    def shown():
        return {title: read_panel(prometheus, title, **filters) for title in figures}

    with suppress(AssertionError):  # The comparison below says what differs.
        wait_for(lambda: shown() == expected, 90)
    assert shown() == expected


def usage_counters(collector):
    with open_url(f"http://127.0.0.1:{collector.env['METRICS_PORT']}/metrics", timeout=30) as response:
        return re.findall(r"^(otel_bridge_\w+)\{.*\} (\S+)$", response.read().decode(), re.MULTILINE)


@pytest.mark.real
@pytest.mark.timeout(600)
def test_every_query_gives_the_right_figure_through_restarts(tmp_path, jaeger, send):
    recorded = [RECORDINGS / "claude-code" / name for name in ("subagent", "mcp_tool", "permission_denied")]
    with (
        metrics_collector(tmp_path / "first", jaeger) as first,
        metrics_collector(tmp_path / "second", jaeger) as second,
        Prometheus(
            tmp_path / "prometheus", "team/prometheus.yaml", {"gateway-1:8889": first, "gateway-2:8889": second}
        ) as prometheus,
    ):
        spans = send("ann", first, session_in(tmp_path, "shop"), *recorded)
        newer_names = tmp_path / "newer-names"
        newer_names.mkdir()
        (newer_names / "config.toml").write_text("cache_write_name = true\n")
        spans += send("Zoë O'Neil", second, session_in(tmp_path, "blog"), OTELBRIDGE_HOME=str(newer_names))
        assert all(total(spans, name) for name in CACHE_WRITES)
        spans += send("ann", second, session_in(tmp_path, "shop"), OTEL_SERVICE_NAME="other-agent")
        unpriced = session_in(tmp_path, "blog")
        unpriced.write_text(unpriced.read_text().replace(MODEL, "a-model-of-our-own"))
        spans += send(None, first, session_in(tmp_path, "blog"), unpriced)
        late = send("ann", first, session_in(tmp_path, "archive", start=LATE_BEFORE - 3600))
        assert_shows(prometheus, usage_figures(spans) | call_figures(spans))

        # A counter that has begun again is higher than it was, so nothing in its values shows the restart.
        first.stop(kill=True)
        assert_shows(prometheus, {"Collectors out of reach": {"": 1}})
        prometheus.stop()
        restarted = time.time()
        first.start()
        later = send("ann", first, *(session_in(tmp_path, "shop") for _ in range(5)))
        later += send("ann", second, session_in(tmp_path, "shop"), OTEL_SERVICE_NAME="other-agent")
        prometheus.start()

        spans += later
        figures = usage_figures(spans) | call_figures(spans)
        figures["Cost that arrived late"] = {"": total(late, COST)}
        figures["Collectors out of reach"] = {"": 0}
        # The second Collector has seen two sets of labels. Each has cost, calls and four kinds of token.
        figures["Usage counters in the fullest Collector"] = {"": 12}
        assert figures.keys() == PANELS.keys()
        assert [title for title, values in figures.items() if not any(values.values())] == ["Collectors out of reach"]
        assert_shows(prometheus, figures)

        since_restart = read_panel(prometheus, "Cost", since=restarted)
        assert since_restart == {"": pytest.approx(total(later, COST))}
        for name, value in {"user": "Zoë O'Neil", "project": "blog", "model": MODEL, "agent": "other-agent"}.items():
            chosen = [span for span in spans if GROUPS[name](span) == value]
            filtered_calls = call_figures(chosen if name == "agent" else spans)
            assert_shows(prometheus, usage_figures(chosen) | filtered_calls, **{name: value})
        for name in VARIABLES:
            assert read_choices(prometheus, name) == {GROUPS[name](span) for span in spans + late if span.get(INPUT)}


@pytest.mark.real
def test_the_cost_agrees_with_the_report_and_jaeger_gets_no_label(tmp_path, jaeger, send):
    paths = [session_in(tmp_path, "shop"), RECORDINGS / "claude-code" / "subagent"]
    (report,) = json.loads(cli("report", *paths, "--json").out)["totals"]
    with (
        metrics_collector(tmp_path / "collector", jaeger) as collector,
        Prometheus(tmp_path / "prometheus", "prometheus.yaml", {"collector:8889": collector}) as prometheus,
    ):
        sent = send("ann", collector, *paths)
        assert_shows(prometheus, {"Cost": {"": report["cost_usd"]}})
        stored = wait_for(lambda: jaeger.trace(sent[0].trace))
    assert {name for span in stored for name in span.attributes} & {"late", "model", "user.name"} == set()


@pytest.mark.real
def test_requests_at_the_same_time_are_all_counted_and_those_of_other_tracers_are_not(tmp_path, jaeger):
    def request(number):
        attributes = {"otel_bridge.kind": "model", INPUT: 3, COST: 1}
        span = {
            "traceId": f"{number + 1:032x}",
            "spanId": f"{number + 1:016x}",
            "name": "chat",
            "attributes": [
                {"key": name, "value": {"stringValue" if isinstance(value, str) else "intValue": value}}
                for name, value in attributes.items()
            ],
        }
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
        open_url(Request(f"{collector.url}/v1/traces", body, {"content-type": "application/json"}), timeout=120).close()

    def counted():
        sums = Counter()
        for name, value in usage_counters(collector):
            sums[name.removeprefix("otel_bridge_").removesuffix("_total")] += float(value)
        return sums

    foreign = Span(b"t" * 16, b"s" * 8, b"", "chat", 1, 2, {INPUT: 1_000_000}, "another-tracer")
    with metrics_collector(tmp_path / "collector", jaeger) as collector:
        assert deliver(collector.url, [Encoder(Resources("", {})).encode(foreign)])[0].delivered == 1
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(request, range(400)))
        expected = {"model_calls": 400, "input_tokens": 1200, "cost_usd": 400}
        wait_for(lambda: counted() == expected, 60, "a count of every request")


def test_the_dashboard_reads_the_data_source_that_is_provisioned():
    provisioned = (CONFIGS / "grafana" / "provisioning" / "datasources" / "otel-bridge.yaml").read_text()
    users = [*PANELS.values(), *VARIABLES.values(), *(panel["targets"][0] for panel in PANELS.values())]
    assert {each["datasource"]["uid"] for each in users} == set(re.findall(r"uid: (\S+)", provisioned))
    assert len(PANELS) == sum(panel["type"] != "row" for panel in DASHBOARD["panels"])
