"""The files of the Collector's file exporter and the downloads of Jaeger's page are read as they come."""

import json
import random

import pytest

from tests.sources.otlp_json.making import CHAT, span, tokens, write
from tests.support.running import cli, convert
from tests.support.spans import one, tree
from tests.support.viewing import report_rows

TRACE_ID = "4bf92f3577b34da6"  # Jaeger leaves out a first half that is zero.


def tags(values):
    types = {str: "string", int: "int64", bool: "bool", float: "float64"}
    return [{"key": key, "type": types[type(value)], "value": value} for key, value in values.items()]


def jaeger_span(span_id, name, values, references=(), **fields):
    return {
        "traceID": TRACE_ID,
        "spanID": span_id,
        "operationName": name,
        "references": [{"refType": kind, "traceID": trace, "spanID": to} for kind, trace, to in references],
        "startTime": 1_800_000_000_000_000,
        "duration": 1500,
        "tags": tags(values),
        "logs": [],
        "processID": "p1",
        "warnings": None,
    } | fields


ROUND = {"otel.scope.name": "otel_bridge", "otel_bridge.kind": "round", "otel_bridge.summary": "[1, 2]"}
FAILED_CHAT = CHAT | tokens(1000, 50)
FAILED_CHAT |= {"otel.library.name": "client", "span.kind": "client", "gen_ai.response.finish_reasons": '["length"]'}
FAILED_CHAT |= {"error": True, "otel.status_code": "ERROR", "otel.status_description": "too long"}
LOG = {"timestamp": 1_800_000_000_001_000, "fields": tags({"event": "exception", "exception.type": "LengthError"})}
TRACE = {
    "traceID": TRACE_ID,
    "spans": [
        jaeger_span("a1", "invoke_agent travel", ROUND, [("FOLLOWS_FROM", "cd" * 16, "cd" * 8)]),
        jaeger_span("a2", "create", FAILED_CHAT, [("CHILD_OF", TRACE_ID, "a1")], logs=[LOG]),
    ],
    "processes": {"p1": {"serviceName": "shop", "tags": tags({"host.name": "ada"})}},
}


@pytest.mark.parametrize("download", [{"data": [TRACE], "total": 0, "errors": None}, TRACE], ids=["whole", "one trace"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_download_of_jaeger(tmp_path, download, indent):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(download, indent=indent))
    spans = convert(path, "--content", "summary")
    assert tree(spans) == "invoke_agent travel\n  create [error: LengthError]\n"

    root = one(spans, "invoke_agent travel")
    assert (root.trace, root.id, root.ms) == (TRACE_ID.zfill(32), "a1".zfill(16), 1.5)
    assert root.resource == {"service.name": "shop", "host.name": "ada"}
    assert (root["otel_bridge.summary"], root.links[0][0]) == ("[1, 2]", "cd" * 16)
    chat = one(spans, "create")
    assert (chat.message, chat["otel_bridge.tracer"], chat["otel_bridge.span_kind"]) == ("too long", "client", "client")
    assert (chat["gen_ai.response.finish_reasons"], chat["otel_bridge.cost_usd"]) == (["length"], 0.003)


def test_no_value_in_any_field_of_a_download_crashes_a_view(tmp_path):
    odd = [None, True, -1, 2**70, 1e308, "", "[", "[[1]]", "\ud83d", [], [[]], {}, [{}]]
    chance = random.Random(0)

    def mutated(value):
        if chance.random() < 0.03:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: mutated(item) for key, item in value.items()}
        return [mutated(item) for item in value] if isinstance(value, list) else value

    for _ in range(60):
        path = write(tmp_path, span(1, 0, "a", "GET"), {"data": [mutated(TRACE)]})
        assert cli("show", path, "--detail").status == 0
        assert cli("report", path).status == 0
        assert convert(path, "--content", "full")


def test_a_file_of_the_collector_may_begin_with_any_number_of_metrics(tmp_path):
    path = write(tmp_path, *100 * [{"resourceMetrics": [{}]}], span(1, 0, "a", "chat", CHAT | tokens(1000, 50)))
    assert report_rows("totals", path)[0]["cost_usd"] == 0.003
