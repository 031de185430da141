"""Where each setting comes from, and what is said of a wrong one."""

import pytest

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.load import load_settings


@pytest.fixture
def config(home):
    path = home / "bridge" / "config.toml"
    path.parent.mkdir()
    return path


def test_a_flag_beats_our_variable_beats_the_standard_ones_beats_the_file(config, monkeypatch):
    seen = [load_settings().endpoint.url]
    config.write_text('endpoint = "http://127.0.0.1:1"')
    seen.append(load_settings().endpoint.url)
    for port, name in enumerate(["OTEL_EXPORTER_OTLP", "OTEL_EXPORTER_OTLP_TRACES", "OTELBRIDGE"], 2):
        monkeypatch.setenv(f"{name}_ENDPOINT", f"http://127.0.0.1:{port}")
        seen.append(load_settings().endpoint.url)
    seen.append(load_settings(endpoint="http://127.0.0.1:5").endpoint.url)
    assert seen == [
        "http://localhost:4318/v1/traces",
        "http://127.0.0.1:1/v1/traces",
        "http://127.0.0.1:2/v1/traces",
        "http://127.0.0.1:3",  # the specification takes this one as it stands
        "http://127.0.0.1:4/v1/traces",
        "http://127.0.0.1:5/v1/traces",
    ]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("localhost:4318", "http://localhost:4318/v1/traces"),
        ("http://localhost:4318/v1/traces", "http://localhost:4318/v1/traces"),
        ("http://localhost:4317", "grpc://localhost:4317"),
        ("grpcs://otel.example:443", "grpcs://otel.example:443"),
        ("otel.example/otlp/", "https://otel.example/otlp/v1/traces"),
        ("https://me:hunter2@otel.example?key=hunter2", "https://otel.example/v1/traces"),
    ],
)
def test_endpoints_as_people_type_them(typed, name):
    settings = load_settings(endpoint=typed)
    assert settings.endpoint.name == name
    assert "hunter2" not in repr(settings)


def test_the_files_credentials_go_only_to_the_files_endpoint(config):
    config.write_text('endpoint = "https://ours.example"\nheaders = { authorization = "Bearer x" }')
    assert load_settings(endpoint="https://ours.example/").endpoint.headers == {"authorization": "Bearer x"}
    assert load_settings(endpoint="https://theirs.example").endpoint.headers == {}


def test_a_variable_adds_to_the_files_masks(config, monkeypatch):
    config.write_text("mask = ['a+']")
    monkeypatch.setenv("OTELBRIDGE_MASK", "b+")
    assert load_settings().mask == ("b+", "a+")


@pytest.mark.parametrize(("value", "seconds"), [("5", 5), ("10000", 10)])
def test_a_timeout_may_be_in_seconds_or_milliseconds(monkeypatch, value, seconds):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", value)
    assert load_settings().endpoint.timeout == seconds


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_file_as_editors_save_it(config, encoding, newline):
    config.write_bytes(f'# café{newline}service_name = "café"{newline}content = "Summary"'.encode(encoding))
    settings = load_settings()
    assert (settings.service_name, settings.content) == ("café", "summary")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('\nendpoint = "x', "is not valid TOML"),
        ('certificate = "C:\\Users\\ca.pem"', "Put Windows paths and regular expressions in 'single quotes'"),
        ('endpiont = "x"', "Did you mean endpoint?"),
        ('content = "all"', "must be one of none, summary, full"),
        ("mask = ['(']", "invalid regular expression (number 1"),
        ("mask = ['x*']", "matches empty text"),
        ('headers = { key = "hunter2\\r\\nHost: x" }', "has a line break"),
        ('endpoint = "ftp://me:hunter2@x"', "must be a URL such as"),
        ('zone = "Mars/Olympus"', "must be local, UTC, an offset"),
        ("version = 2", "written by a newer otel-bridge"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file_and_without_its_secret(config, text, complaint):
    config.write_text(text)
    with pytest.raises(BridgeError) as raised:
        load_settings()
    assert complaint in str(raised.value) and str(config) in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_masks_given_in_code_add_to_those_of_the_variable(monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_MASK", "b+")
    assert load_settings(mask=["c+"]).mask == ("c+", "b+")
