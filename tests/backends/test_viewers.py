"""The real Phoenix and the real MLflow take the example recording, and say of it what it holds."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.places import ROOT, program
from tests.support.running import convert

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

RECORDING = ROOT / "examples" / "recording"
SESSION = "9e43597f-edc4-44e2-88d9-91c86b8b9641"
PROMPT = "The checkout test fails. Fix it."
REPLY = "Fixed: the discount is a percentage."
TOKENS = 133_914
COST = 0.0896378


def visit(viewer, folder):
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.backends.viewer_visit"]
    done = subprocess.run([*command, viewer, program(viewer), folder, RECORDING], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return json.loads(done.stdout)


def expected_kinds(agent, model, tool, other):
    kinds = {"round": agent, "agent": agent, "model": model, "tool": tool}
    return Counter((span.name, kinds.get(span.kind, other)) for span in convert(RECORDING))


def test_phoenix_has_the_kinds_the_session_the_prompt_the_tokens_and_the_cost(tmp_path):
    found = visit("phoenix", tmp_path)
    spans = found["spans"]
    assert Counter((span["name"], span["spanKind"]) for span in spans) == expected_kinds(
        "agent", "llm", "tool", "chain"
    )
    assert found["sessions"] == [
        {"sessionId": SESSION, "firstInput": {"value": PROMPT}, "lastOutput": {"value": REPLY}}
    ]
    assert all(span["input"] and span["output"] for span in spans if span["spanKind"] in ("agent", "tool"))

    calls = [span for span in spans if span["spanKind"] == "llm"]
    assert sum(call["tokenCountTotal"] for call in calls) == TOKENS
    assert sum(call["costSummary"]["total"]["cost"] for call in calls) == pytest.approx(COST)


def test_mlflow_has_the_kinds_the_session_the_prompt_the_tokens_and_the_cost(tmp_path):
    (trace,) = visit("mlflow", tmp_path)
    spans = [(span["name"], {each["key"]: each["value"] for each in span["attributes"]}) for span in trace["spans"]]
    kinds = Counter((name, attributes["mlflow.spanType"]["string_value"]) for name, attributes in spans)
    assert kinds == expected_kinds("AGENT", "CHAT_MODEL", "TOOL", "CHAIN")
    assert all("mlflow.spanInputs" in attributes for name, attributes in spans if name.startswith("chat"))

    info = trace["trace_info"]
    metadata = info["trace_metadata"]
    assert metadata["mlflow.trace.session"] == SESSION
    assert (json.loads(info["request_preview"]), json.loads(info["response_preview"])) == (PROMPT, REPLY)
    assert json.loads(metadata["mlflow.trace.tokenUsage"])["total_tokens"] == TOKENS
    assert json.loads(metadata["mlflow.trace.cost"])["total_cost"] == pytest.approx(COST)
