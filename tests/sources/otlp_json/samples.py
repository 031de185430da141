"""The sample of OTLP/JSON for the contract test is our own export of a recording, with one span on each line."""

import json

from tests.contract.samples import Sample, Step, append
from tests.support.places import RECORDINGS
from tests.support.running import cli


def play(folder):
    recording = RECORDINGS / "claude-code" / "multi_turn" / "projects"
    request = json.loads(cli("import", recording, "--content", "full", "--output", "-").out)
    (scope,) = request["resourceSpans"][0]["scopeSpans"]
    for span in scope.pop("spans"):
        scope["spans"] = [span]
        append(folder / "spans.jsonl", f"{json.dumps(request)}\n".encode())
        yield Step()


SAMPLES = [Sample("our own export", play, ("First task.",))]
