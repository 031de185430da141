"""A standard variable that cannot be used gets a warning, and sends no span to anybody who was not meant."""

import pytest

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.load import load_settings
from tests.delivery.making import SESSION
from tests.support.running import cli

OTLP = "OTEL_EXPORTER_OTLP_"
IGNORED = [
    ("OTEL_RESOURCE_ATTRIBUTES", "team"),
    (OTLP + "PROTOCOL", "http"),
    (OTLP + "COMPRESSION", "zstd"),
    (OTLP + "TIMEOUT", "10s"),
    (OTLP + "TRACES_TIMEOUT", "-1"),
    (OTLP + "INSECURE", "maybe"),
]
HOLDING = [
    (OTLP + "ENDPOINT", "unix:///hunter2.sock"),
    (OTLP + "TRACES_ENDPOINT", "http://me:hunter2@127.0.0.1:port"),
    (OTLP + "HEADERS", "x-tenant: hunter2"),
    (OTLP + "CERTIFICATE", "~nobody-at-all/ca.pem"),
    (OTLP + "CLIENT_KEY", "-----BEGIN PRIVATE KEY-----\n" + "hunter2" * 100),
]


@pytest.fixture(autouse=True)
def config(home, sink):
    """Make the sink the endpoint that an ignored variable falls back on."""
    (home / "bridge").mkdir()
    (home / "bridge" / "config.toml").write_text(f'endpoint = "{sink.url}"\nheaders = {{ x-tenant = "saved" }}')


@pytest.mark.parametrize(("name", "value"), IGNORED + HOLDING)
def test_a_command_that_sends_nothing_warns_and_goes_on(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    for command in (["show"], ["import", "--output", "-"]):
        result = cli(*command, SESSION)
        assert result.status == 0
        assert result.err.count(f"warning: {name} ") == 1
        assert "hunter2" not in result.err


@pytest.mark.parametrize(("name", "value"), IGNORED)
def test_one_that_does_not_name_the_recipient_is_ignored(monkeypatch, sink, name, value):
    monkeypatch.setenv(name, value)
    result = cli("import", SESSION, "--close")
    assert result.status == 0
    assert "It is ignored." in result.err
    assert sink.spans


@pytest.mark.parametrize(("name", "value"), HOLDING)
def test_one_that_names_the_recipient_is_not_replaced_by_the_next(monkeypatch, sink, name, value):
    monkeypatch.setenv(name, value)
    for command in (["import", SESSION], ["flush"], ["install"]):
        result = cli(*command)
        assert result.status == 1
        assert f"error: {name} " in result.err
    assert f"Endpoint    {name} " in cli("status").out
    assert sink.requests == []


def test_a_flag_replaces_a_bad_variable(monkeypatch, sink):
    monkeypatch.setenv(OTLP + "ENDPOINT", "unix:///otel.sock")
    assert cli("import", SESSION, "--close", "--endpoint", sink.url).status == 0
    assert sink.spans


def test_the_general_variable_stands_in_for_an_ignored_one_for_traces(monkeypatch):
    monkeypatch.setenv(OTLP + "TRACES_COMPRESSION", "zstd")
    monkeypatch.setenv(OTLP + "COMPRESSION", "gzip")
    assert load_settings().endpoint.compression == "gzip"


def test_a_timeout_of_zero_is_the_longest(monkeypatch):
    monkeypatch.setenv(OTLP + "TIMEOUT", "0")
    assert load_settings().endpoint.timeout == 120
    assert OTLP not in cli("show", SESSION).err


def test_our_own_variables_stay_strict(monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_COMPRESSION", "zstd")
    assert cli("show", SESSION).status == 1


@pytest.mark.parametrize(
    "typed",
    ["4318", "http:/otel.test:4318", "https//otel.test", "otel.test:", "otel.test:0", "http://a,b", "http://${HOST}"],
)
def test_a_slip_in_a_url_names_no_other_server(typed):
    with pytest.raises(BridgeError, match="invalid host or port"):
        load_settings(endpoint=typed)


@pytest.mark.parametrize("typed", ["http://otel_collector:4318", "[::1]:4318", "grpc:4317", "https://blåbær.test."])
def test_an_unusual_host_is_no_slip(typed):
    assert not load_settings(endpoint=typed).endpoint.problem


def test_the_address_that_a_server_listens_on_is_this_machine():
    assert load_settings(endpoint="http://0.0.0.0:4318").endpoint.is_local


def test_the_switch_of_the_sdk_stops_sending_and_nothing_else(monkeypatch, sink):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "TRUE")
    for command in (["import", SESSION, "--close"], ["flush"]):
        assert cli(*command) == (0, "", "warning: OTEL_SDK_DISABLED is true, so nothing is sent.\n")
    assert sink.requests == []
    assert cli("import", SESSION, "--output", "-").out

    monkeypatch.setenv("OTEL_SDK_DISABLED", "false")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    cli("import", SESSION, "--close")
    assert sink.spans
