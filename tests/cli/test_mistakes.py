"""What a new user is told after an ordinary mistake."""

import pytest

from otel_bridge.model.times import parse_time
from tests.support.places import ROOT
from tests.support.running import cli
from tests.support.sink import Reply

RECORDING = ROOT / "examples" / "recording"


def test_a_mistyped_flag_gets_the_usage_of_its_command_and_the_nearest_flag():
    result = cli("show", "--lst", "3")
    assert (result.status, result.err.startswith("usage: otel-bridge show")) == (2, True)
    assert result.err.endswith("otel-bridge show: error: unrecognized argument --lst. Did you mean --last?\n")


@pytest.mark.parametrize("flag", [["--headers=x-key=hunter2"], ["--headers", "x-key=hunter2"]])
def test_the_value_of_a_mistyped_flag_is_not_repeated(flag):
    said = cli("flush", *flag).err
    assert ("Did you mean --header?" in said, "hunter2" in said) == (True, False)


def test_a_flag_before_any_command():
    result = cli("--verison")
    assert (result.status, result.err.endswith("Did you mean --version?\n")) == (2, True)


@pytest.mark.parametrize("command", ["show", "report", "check", "import"])
def test_an_empty_folder_is_named(command, tmp_path, sink, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_ENDPOINT", sink.url)
    assert cli(command, tmp_path).err.startswith(f"warning: found no file to read in {tmp_path}\n")


def test_an_import_of_only_a_running_round_counts_no_traces_and_names_no_empty_service(tmp_path, sink, monkeypatch):
    transcript = next(RECORDING.glob("*-*.jsonl"))
    (tmp_path / transcript.name).write_bytes(b"".join(transcript.read_bytes().splitlines(keepends=True)[:40]))
    monkeypatch.setattr("time.time_ns", lambda: parse_time("2026-12-25T08:31:00Z", None))
    said = cli("import", tmp_path, "--endpoint", sink.url).err.splitlines()
    assert (said[0], said[-1]) == ("Read 2 spans.", f"Delivered 2 spans to {sink.url}/v1/traces.")


def test_an_endpoint_that_has_taken_spans_is_not_called_wrong(sink):
    assert cli("import", RECORDING, "--endpoint", sink.url).status == 0
    sink.answer = lambda request: Reply(401)
    result = cli("import", RECORDING, "--endpoint", sink.url, "--again")
    assert (result.status, result.err.endswith("`otel-bridge flush` sends them.\n")) == (1, True)


def test_status_does_not_say_to_start_a_backend_that_answers(sink):
    sink.answer = lambda request: Reply(401)
    result = cli("status", "--endpoint", sink.url)
    assert (result.status, "takes no spans: HTTP 401" in result.out) == (1, True)
    assert result.out.endswith("`otel-bridge install --endpoint URL --header NAME=VALUE`.\n")
