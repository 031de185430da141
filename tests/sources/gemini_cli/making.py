"""This module writes the session files of Gemini CLI, for the cases that no recording has."""

import json
from itertools import count

from otel_bridge.model.times import MILLISECOND, SECOND, parse_time, to_datetime

START_NS = parse_time("2026-03-01T12:00:00Z")
SESSION = "5e551011-0000-4000-8000-000000000000"
MODEL = "gemini-2.5-pro"

_numbers = count(1)


def stamp(seconds):
    return to_datetime(START_NS + int(seconds * SECOND)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(span):
    return round((span.start - START_NS) / SECOND, 3), round((span.end - START_NS) / SECOND, 3)


def message(kind, seconds, content, **fields):
    return {"id": f"m{next(_numbers)}", "timestamp": stamp(seconds), "type": kind, "content": content, **fields}


def prompt(seconds, text="Go.", **fields):
    return message("user", seconds, [{"text": text}], **fields)


def response(seconds, text="Done.", calls=(), **tokens):
    fields = {"toolCalls": list(calls)} if calls else {}
    return message("gemini", seconds, text, model=MODEL, tokens={"input": 100, "output": 10} | tokens, **fields)


def call(name, seconds, output="", *, status="success", error=None, issued=None, arguments=None, **fields):
    """Return a call that has its status since `seconds`. With `issued`, its id is made from that time."""
    call_id = f"call_{next(_numbers)}"
    if issued is not None:
        call_id = f"{name}_{(START_NS + int(issued * SECOND)) // MILLISECOND}_0"
    told = {"output": output} if error is None else {"error": error}
    result = [{"functionResponse": {"id": call_id, "name": name, "response": told}}]
    record = {"id": call_id, "name": name, "args": arguments or {}, "status": status, "timestamp": stamp(seconds)}
    return record | ({} if status == "scheduled" else {"result": result}) | fields


def write(folder, records, *, name="session-2026-03-01T12-00-5e551011.jsonl", session=SESSION, start=0, **fields):
    """Write a file into a project's folder of chats, as a document if its name ends in `.json`."""
    header = {"sessionId": session, "projectHash": "0" * 64, "startTime": stamp(start)}
    path = folder / "tmp" / "shop" / "chats" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps(header | {"messages": records} | fields, indent=2))
    else:
        path.write_text("".join(f"{json.dumps(record)}\n" for record in [header | fields, *records]))
    return path
