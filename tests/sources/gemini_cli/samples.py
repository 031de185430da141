"""These recordings of the real CLI are Gemini CLI's samples for the contract test."""

import json

from otel_bridge.model.times import MILLISECOND, parse_time
from tests.contract.samples import Sample, Step, append
from tests.support.places import RECORDINGS

CASES = RECORDINGS / "gemini-cli"
RECORDED_HOME = "/home/dev/.gemini"


def written_ns(record):
    """Return the latest time in a record, or 0."""
    times = [record.get("timestamp"), record.get("startTime"), record.get("$set", {}).get("lastUpdated")]
    times += [call["timestamp"] for call in record.get("toolCalls", [])]
    return max(parse_time(time) or 0 for time in times)


def versions_of_file(path):
    """Yield each change of a file as its time, its data, and whether that replaces all that the file had."""
    if path.suffix == ".jsonl":
        time_ns = 0
        for line in path.read_bytes().splitlines(keepends=True):
            time_ns = max(time_ns, written_ns(json.loads(line)))
            yield time_ns, line, False
    elif path.name.startswith("session-"):
        document = json.loads(path.read_text())
        for count, message in enumerate(document["messages"], 1):
            earlier = document["messages"][: count - 1]
            without_calls = {key: value for key, value in message.items() if key != "toolCalls"}
            for version in (without_calls, message):
                text = json.dumps(document | {"messages": [*earlier, version]}, indent=2)
                yield written_ns(version), text.encode(), True
    else:
        yield 0, path.read_bytes(), True


def play(case, folder):
    """Write a recording into a folder as the CLI did, with its hook events in between."""
    moments = []
    history = CASES / case / "history"
    for path in sorted(path for path in history.rglob("*") if path.is_file()):
        target = folder / path.relative_to(history)
        moments += [(time_ns, target, data, replaces) for time_ns, data, replaces in versions_of_file(path)]
    for line in (CASES / case / "hooks.jsonl").read_text().splitlines():
        payload = json.loads(line)["payload"]
        payload["transcript_path"] = payload["transcript_path"].replace(RECORDED_HOME, str(folder))
        moments.append((parse_time(payload["timestamp"]) + MILLISECOND // 2, None, payload, False))

    for time_ns, path, data, replaces in sorted(moments, key=lambda moment: moment[0]):
        if path is None:
            yield Step(time_ns, data)
            continue
        if replaces:
            path.unlink(missing_ok=True)
        append(path, data)
        if time_ns:
            yield Step(time_ns)


def sample(case, *texts):
    return Sample(case, lambda folder: play(case, folder), texts, CASES / case / "hooks.jsonl")


SAMPLES = [
    sample("parallel_subagents", "Delegate both.", "Do job sub1."),
    sample("auto_compaction", "Second.", "This is b."),
    sample("interrupt", "Wait long.", "Briefly done."),
    sample("permission_prompt", "Make folders."),
    sample("v0.56.0_auto_compaction", "Second."),
    sample("v0.35.0_without_call_ids", "First.", "missing.txt"),
]
