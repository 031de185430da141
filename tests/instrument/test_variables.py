"""No `OTEL_*` variable makes `configure` raise, or sends spans to anybody who was not meant."""

from tests.instrument.programs import run_program
from tests.support.running import cli

ONE_SPAN = """
otel_bridge.configure()
with otel_bridge.step("work"):
    pass
"""


def test_each_bad_variable_gets_a_warning_and_stays_set(sink):
    bad = {
        "OTEL_RESOURCE_ATTRIBUTES": "team,region=north",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "zstd",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "many",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "-1",
        "OTEL_PYTHON_TRACER_PROVIDER": "missing",
    }
    unusual = {
        "OTEL_EXPORTER_OTLP_TIMEOUT": "0",
        "OTEL_TRACES_SAMPLER": "xray",
        "OTEL_PROPAGATORS": "missing",
        "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "missing",
        "OTEL_SERVICE_NAME": "caf\udce9",
    }
    code = ONE_SPAN + "print(os.environ['OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT'])"
    done = run_program(code, sink.url, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url, **bad, **unusual)
    assert {line.split()[0] for line in done.stderr.splitlines() if line.endswith("It is ignored.")} == set(bad)
    assert done.stdout == "many\n"
    (span,) = sink.spans
    assert "region" not in span.resource


def test_spans_are_held_until_the_user_says_where_they_go(sink, home):
    (home / "bridge").mkdir()
    (home / "bridge" / "config.toml").write_text(f'endpoint = "{sink.url}"')
    held = "held://OTEL_EXPORTER_OTLP_ENDPOINT"
    done = run_program(ONE_SPAN, sink.url, OTEL_EXPORTER_OTLP_ENDPOINT="unix:///otel.sock")
    assert f"`otel-bridge flush --from {held}`" in done.stderr
    assert cli("flush").status == 1
    assert sink.requests == []
    assert f"`otel-bridge flush --from {held}`" in cli("status").out

    assert cli("flush", "--from", held).status == 0
    assert [span.name for span in sink.spans] == ["step work"]


def test_a_program_with_the_sdk_switched_off_sends_not_even_what_waits(sink):
    sink.stop()
    run_program(ONE_SPAN, sink.url, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url)
    sink.start()
    assert run_program(ONE_SPAN, sink.url, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url, OTEL_SDK_DISABLED="true").stderr == ""
    assert sink.requests == []
