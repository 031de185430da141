"""This benchmark times `import` of a large round log, against a loop that only calls `json.loads` on each line."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from random import Random
from typing import Any
from uuid import UUID

from benchmarks.figure import Figure
from benchmarks.measuring import OURS, Command, backend, medians, peak_megabytes, seconds

RUNS = 3
_PROCESSES = 4  # that write at the same time
_ROUNDS_PER_SESSION = 20
_WORDS = ("the parcel ", "is ", "weighed and ", "stamped, ", "then\n", "sent to the depot. ")
_JSON_LOADS = "import json, sys\nfor line in open(sys.argv[1], 'rb'):\n    json.loads(line)"
Payload = dict[str, Any]


def run(megabytes: int = 200) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch, backend() as sink:
        home = Path(scratch)
        large = make_log(home / "large.jsonl", megabytes)
        small = make_log(home / "small.jsonl", megabytes // 4)

        def first_import(log: Path) -> Command:
            """Remove the record of what was sent, and return the command that imports the log."""
            shutil.rmtree(home / "bridge", ignore_errors=True)
            sink.bodies.clear()
            return [*OURS, "import", log, "--endpoint", sink.url]

        loop, taken = medians(
            RUNS,
            lambda: seconds([sys.executable, "-c", _JSON_LOADS, large], home),
            lambda: seconds(first_import(large), home),
        )
        note = f"{taken:.1f} s; the loop takes {loop:.1f} s, and leaves the JSON inside each line unread"
        yield Figure(f"import of a {megabytes} MB round log, against json.loads", taken / loop, "x", 3, note)
        peak = peak_megabytes(first_import(large), home)
        quarter = peak_megabytes(first_import(small), home)
        yield Figure("  its peak memory", peak, "MB", 200)
        yield Figure(f"  that memory against {megabytes // 4} MB of log", peak / quarter, "x", 1.3)


def make_log(path: Path, megabytes: int) -> Path:
    """Write a log in which over nine lines in ten are deltas, as in the one real log that was counted."""
    random = Random(1)
    now = datetime(2025, 11, 21)
    processes = [_sessions(random, pid) for pid in range(4100, 4100 + _PROCESSES)]
    with path.open("wb") as log:
        size = 0
        while size < megabytes * 1_000_000:
            envelope, payload = next(random.choice(processes))
            now += timedelta(milliseconds=random.randrange(20))
            stamp = now.isoformat(timespec="milliseconds")
            inner = _compact({"timestamp": f"{stamp}Z", "type": "event_msg", "payload": payload})
            record = {"event": f"claude.{payload['type']}", "t": stamp, "line": f"data: {inner}"} | envelope
            size += log.write(f"{_compact(record)}\n".encode())
    return path


def _sessions(random: Random, pid: int) -> Iterator[tuple[Payload, Payload]]:
    """Yield the envelope and the payload of each line that one process logs, without end."""
    metadata = _compact({"ver": "claude-code-2.0.42", "pid": pid, "cwd": "/home/dev/shop"})
    counter = count()
    while True:
        envelope = {"metadata": metadata, "flow_id": "unknown", "sid": str(UUID(int=random.getrandbits(128)))}
        for _ in range(_ROUNDS_PER_SESSION):
            envelope["round"] = str(UUID(int=random.getrandbits(128)))
            for payload in _round(random):
                if payload["type"] == "message_start":
                    envelope["flow_id"] = payload["message"]["id"]
                yield envelope | {"data_count": next(counter)}, payload


def _round(random: Random) -> Iterator[Payload]:
    yield {"type": "user_prompt", "prompt": "Weigh the parcels.", "mode": []}
    for _ in range(random.randrange(8)):
        call_id = f"toolu_{random.getrandbits(96):024x}"
        yield from _response(random, call_id)
        block = {"type": "tool_result", "tool_use_id": call_id, "content": "parcel\n" * random.randrange(300)}
        yield {"type": "tool_result", "message": {"role": "user", "content": [block]}, "tool_use_ids": [call_id]}
    yield from _response(random, None)
    yield {"type": "stop", "is_subagent": False}


def _response(random: Random, call_id: str | None) -> Iterator[Payload]:
    """Yield the events of one streamed response, with a tool call if `call_id` is given."""
    serial = f"{random.getrandbits(96):024x}"

    def event(kind: str, **fields: Any) -> Payload:
        return {"type": kind, **fields, "request_id": f"req_{serial}"}

    usage = {"input_tokens": 10, "cache_read_input_tokens": 30_000, "output_tokens": 1}
    yield event("message_start", message={"id": f"msg_{serial}", "model": "claude-sonnet-4-5", "usage": usage})
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", random.choices(_WORDS, k=random.randrange(160)))]
    if call_id:
        words = ["parcel "] * random.randrange(30)
        pieces = ['{"command": "grep ', *words, '"}']
        blocks.append(({"type": "tool_use", "id": call_id, "name": "Bash"}, "input_json_delta", "partial_json", pieces))
    for index, (block, kind, field, pieces) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=block)
        for piece in pieces:
            yield event("content_block_delta", index=index, delta_type=kind, delta={field: piece})
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": "tool_use" if call_id else "end_turn"}
    yield event("message_delta", delta=ending, usage={"output_tokens": 300})
    yield event("message_stop")


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
