"""These recordings of the real CLI are the samples of Codex for the contract test."""

import json

from otel_bridge.model.times import parse_time
from tests.contract.samples import Sample, Step, append
from tests.support.places import RECORDINGS

CODEX = RECORDINGS / "codex"
RECORDED_HOME = "/home/dev/.codex"


def recorded_moments(recording, home):
    """Return each hook event and each line of each rollout with its time, as if Codex had this home."""
    moments = []
    for line in (recording / "hooks.jsonl").read_text().splitlines():
        record = json.loads(line.replace(RECORDED_HOME, str(home)))
        moments.append((record["received_ns"], None, record["payload"]))
    for path in sorted((recording / "sessions").rglob("*.jsonl")):
        time_ns = 0
        for line in path.read_bytes().splitlines(keepends=True):
            time_ns = max(time_ns, parse_time(json.loads(line)["timestamp"]))
            moments.append((time_ns, home / path.relative_to(recording), line))
    return sorted(moments, key=lambda moment: moment[0])


def player_of(recording):
    def play(home):
        for time_ns, path, item in recorded_moments(recording, home):
            if path is None:
                yield Step(time_ns, item)
            else:
                append(path, item)
                yield Step(time_ns)

    return play


def sample(case, *texts):
    return Sample(case, player_of(CODEX / case), texts, CODEX / case / "hooks.jsonl")


SAMPLES = [
    sample("subagent_followup", "Start the job.", "echo more"),
    sample("approval", "Make two files.", "touch b.txt"),
    sample("manual_compact", "Do the first part."),
    sample("sigkill_resume", "Run the endless job.", "I was cut off."),
]
