"""The spans of a span file keep their resource attributes."""

import pytest

from tests.sources.otlp_json.test_otlp_json import SECRET, pairs, request, span, write
from tests.support.running import cli, convert


def request_from(resource, *spans):
    record = request(*spans)
    record["resourceSpans"][0]["resource"]["attributes"] += pairs(resource)
    return record


@pytest.fixture(params=["json", "protobuf"])
def imported(request, sink):
    """Return a function that imports a file through one of the two encoders."""

    def send(*arguments):
        assert cli("import", *arguments, "--endpoint", sink.url, "--close").status == 0
        return sink.spans

    return convert if request.param == "json" else send


def test_each_span_keeps_its_own_resource_and_a_placeholder_gets_its_childs(tmp_path, imported):
    with_a_list = request_from({"user.name": "bo"}, span(2, parent=9, traceId="cd" * 16))
    addresses = {"key": "host.ip", "value": {"arrayValue": {"values": [{"stringValue": "10.0.0.1"}]}}}
    with_a_list["resourceSpans"][0]["resource"]["attributes"].append(addresses)
    records = [request_from({"user.name": "al"}, span(1)), with_a_list, request(span(3, traceId="ef" * 16))]

    resources = {int(each.id, 16): each.resource for each in imported(write(tmp_path / "spans.jsonl", *records))}
    of_bo = {"service.name": "test", "user.name": "bo", "host.ip": ["10.0.0.1"]}
    assert resources == {
        1: {"service.name": "test", "user.name": "al"},
        2: of_bo,
        9: of_bo,
        3: {"service.name": "test"},
    }


@pytest.mark.parametrize("level", ["none", "full"])
def test_resource_passes_the_content_policy(tmp_path, imported, level):
    resource = {"note": f"uses {SECRET}", "db.password": "hunter2", "process.command_line": "claude -p Hello"}
    (only,) = imported(write(tmp_path / "spans.jsonl", request_from(resource, span(1))), "--content", level)
    assert (only.resource["note"], only.resource["db.password"]) == ("uses [masked]", "[masked]")
    assert ("process.command_line" in only.resource) is (level == "full")


def test_configured_attributes_are_added_and_win(tmp_path, imported, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=shop")
    (only,) = imported(write(tmp_path / "spans.jsonl", request_from({"team": "old", "user.name": "al"}, span(1))))
    assert only.resource == {"service.name": "test", "user.name": "al", "team": "shop"}
