"""Toy plays a session of two rounds."""

import json
import time

from tests.contract.samples import Sample, Step, append

SECOND = 10**9
START_NS = time.time_ns() - 60 * SECOND
ROUND = (
    {"toy": "prompt", "text": "Feed the cat"},
    {"toy": "model", "name": "toy-1", "tokens": 7},
    {"toy": "tool", "name": "open_tin", "text": "tuna in brine"},
    {"toy": "done"},
)


def play(folder):
    path = folder / "kitchen.jsonl"

    def hook(event, time_ns):
        return Step(time_ns, {"session_id": "kitchen", "hook_event_name": event, "file": str(path)})

    for number, fields in enumerate(ROUND * 2):
        start_ns = START_NS + number * SECOND
        if fields["toy"] == "prompt":
            yield hook("Begin", start_ns)
        record = fields | {"session": "kitchen", "id": str(number), "start_ns": start_ns, "end_ns": start_ns + SECOND}
        append(path, f"{json.dumps(record)}\n".encode())
        yield Step(start_ns)
        if fields["toy"] == "done":
            yield hook("End", start_ns + SECOND)


SAMPLES = [Sample("two rounds", play, ("Feed the cat", "tuna in brine"))]
