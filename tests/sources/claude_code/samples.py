"""These recordings of the real CLI are Claude Code's samples for the contract test."""

import json

from otel_bridge.model.times import parse_time
from tests.contract.samples import Sample, Step, append
from tests.support.places import RECORDINGS

WRITE_DELAY_NS = 100_000_000  # The CLI writes a row about this long after the time in it.


def recorded_moments(folder, projects):
    """Return each hook event and each line of each file, with the time at which it would be on disk."""
    moments = []
    for line in (folder / "hooks.jsonl").read_text().splitlines():
        record = json.loads(line)
        path = record["payload"]["transcript_path"].partition("/projects/")[2]
        moments.append((record["received_ns"], None, record["payload"] | {"transcript_path": str(projects / path)}))

    started = {}
    for time_ns, _, payload in moments:
        started.setdefault(payload["session_id"], time_ns)

    # In reverse, a subagent's rows come after the description beside them, and give it their time.
    for path in sorted((folder / "projects").rglob("*.*"), reverse=True):
        name = path.relative_to(folder / "projects")
        time_ns = started.get(name.name.replace(".meta.json", ".jsonl")) or started[name.parts[1].partition(".")[0]]
        for line in path.read_bytes().splitlines(keepends=True):
            time_ns = max(time_ns, (parse_time(json.loads(line).get("timestamp")) or 0) + WRITE_DELAY_NS)
            started.setdefault(name.name, time_ns)
            moments.append((time_ns, projects / name, line))
    return sorted(moments, key=lambda moment: moment[0])


def sample(case, *texts):
    recording = RECORDINGS / "claude-code" / case

    def play(folder):
        for time_ns, path, item in recorded_moments(recording, folder):
            if path is None:
                yield Step(time_ns, item)
            else:
                append(path, item)
                yield Step(time_ns)

    return Sample(case, play, texts, recording / "hooks.jsonl")


SAMPLES = [
    sample("subagent", "Delegate the job."),
    sample("nested_subagent", "Delegate twice."),
    sample("background_subagent", "Start a background job."),
    sample("auto_compact", "Fill the context."),
    sample("interrupt", "Run something slow."),
    sample("hook_block", "Run a command."),
    sample("multi_turn", "First task.", "Third task."),
    sample("permission_denied", "Try forbidden things."),
]
