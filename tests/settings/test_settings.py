"""Each setting comes from the first place that has it, and a wrong one is named."""

import pytest

from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.load import load_settings
from otel_bridge.settings.save import save_config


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
    assert settings.endpoint.address == name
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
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
    assert complaint in str(raised.value)
    assert str(config) in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_masks_given_in_code_add_to_those_of_the_variable(monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_MASK", "b+")
    assert load_settings(mask=["c+"]).mask == ("c+", "b+")


def test_a_given_environment_replaces_that_of_the_process(tmp_path, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_CONTENT", "full")
    monkeypatch.setenv("OTELBRIDGE_MASK", "b+")
    (tmp_path / "config.toml").write_text("stall_ms = 7")
    settings = load_settings({"OTELBRIDGE_HOME": str(tmp_path), "OTEL_SERVICE_NAME": "shop"})
    assert (settings.service_name, settings.stall_ms, settings.state) == ("shop", 7, tmp_path / "state")
    assert (settings.content, settings.mask) == ("none", ())


def test_grpc_alone_moves_the_default_endpoint_to_its_port():
    assert load_settings(protocol="grpc").endpoint.name == "grpc://localhost:4317"


def test_a_byte_that_is_not_utf8_in_a_comment_is_harmless_and_kept(config):
    config.write_bytes(b"# caf\xe9\nstall_ms = 7\n")
    save_config({"content": "summary"}, config)
    settings = load_settings()
    assert (settings.stall_ms, settings.content) == (7, "summary")
    assert config.read_bytes().startswith(b"# caf\xe9\n")


def test_a_byte_that_is_not_utf8_in_a_value_is_refused(config):
    config.write_bytes(b"mask = ['caf\xe9']")
    with pytest.raises(BridgeError) as raised:
        load_settings()
    assert str(raised.value) == f"mask in {config} has a byte that is not UTF-8. Save the file as UTF-8."
