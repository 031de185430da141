"""Streams written in a few words, and their spans without a file."""

import json

from otel_bridge.assembly.assembler import FileInfo, Options, Output
from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.delivery.otlp import Resources
from otel_bridge.model.findings import Location
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.sources.ag_ui.source import FORMAT
from tests.support.places import RECORDINGS
from tests.support.spans import assert_sound, spans_of, tree

CAPTURED = RECORDINGS / "ag-ui"
T0_MS = 1_780_000_000_123


def event(name, ms=None, /, **fields):
    return {"type": name, **fields} | ({} if ms is None else {"_received_ms": T0_MS + ms})


def started(ms=0, run="r1", thread="t1", **fields):
    return event("RUN_STARTED", ms, threadId=thread, runId=run, **fields)


def finished(ms, **fields):
    return event("RUN_FINISHED", ms, **fields)


def text(*pieces, key="m1", **fields):
    """Each piece is a time and a text."""
    return [
        event("TEXT_MESSAGE_START", pieces[0][0], messageId=key, role="assistant", **fields),
        *(event("TEXT_MESSAGE_CONTENT", ms, messageId=key, delta=delta, **fields) for ms, delta in pieces),
        event("TEXT_MESSAGE_END", pieces[-1][0], messageId=key, **fields),
    ]


def call(key, tool, began, written, arguments="{}", **fields):
    return [
        event("TOOL_CALL_START", began, toolCallId=key, toolCallName=tool, **fields),
        event("TOOL_CALL_ARGS", written, toolCallId=key, delta=arguments, **fields),
        event("TOOL_CALL_END", written, toolCallId=key, **fields),
    ]


def result(key, ms, content="done", **fields):
    return event("TOOL_CALL_RESULT", ms, messageId=f"result-{key}", toolCallId=key, content=content, **fields)


def request(*messages, run="r1", thread="t1", **fields):
    return {"threadId": thread, "runId": run, "messages": list(messages), **fields}


def user(key="u1", content="Hello"):
    return {"id": key, "role": "user", "content": content}


def asks_for(key, tool, message="a1", arguments="{}"):
    function = {"name": tool, "arguments": arguments}
    return {"id": message, "role": "assistant", "toolCalls": [{"id": key, "type": "function", "function": function}]}


def tool_message(key, content="done", **fields):
    return {"id": f"result-{key}", "role": "tool", "toolCallId": key, "content": content, **fields}


def sse(events):
    return "".join(f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in events).encode()


def untimed(events):
    return [{key: value for key, value in each.items() if key not in ("_received_ms", "timestamp")} for each in events]


def exported(spans, level=Level.NONE):
    policy = ContentPolicy(level)
    lines = json_lines([policy.apply(span) for span in spans], Resources("", {}))
    return spans_of(map(json.loads, b"".join(lines).split(b"\n")[:-1]))


def assemble(*records, level=Level.NONE, out=None, **options):
    """Events and requests, singly or in lists, as one file. Whatever they are, the trees must be sound."""
    out = Output() if out is None else out
    assembler = FORMAT.assembler(out, Options(Level(level), **{"prices": False} | options))
    assembler.begin(FileInfo("run.jsonl", T0_MS * 1_000_000, {}))
    flat = (record for each in records for record in (each if isinstance(each, list) else [each]))
    for line, record in enumerate(flat, 1):
        assembler.feed(record, Location("run.jsonl", line))
    assembler.close()
    spans = exported(out.take_spans(), Level(level))
    assert_sound(spans)
    assert tree(spans).count("\n") >= len(spans), "a span is its own ancestor"
    return spans


def findings(*records):
    assemble(*records, out=(out := Output()))
    return [f"{finding.location.line} {finding.rule}: {finding.message}" for finding in out.findings]


def runs(spans):
    return sorted((span for span in spans if span.kind == "round"), key=lambda span: span.start)


def run_of(*records, **options):
    (run,) = runs(assemble(*records, **options))
    return run


def under(span, *prefixes):
    """Its attributes that begin with one of these, without that beginning."""
    return {
        name.removeprefix(prefix): value
        for prefix in prefixes
        for name, value in span.attributes.items()
        if name.startswith(prefix)
    }


def timed(span):
    """A label for `tree`."""
    timing = span["otel_bridge.timing"]
    notes = [note for note in (span.outcome, span.get("error.type"), span.get("otel_bridge.match")) if note]
    notes = dict.fromkeys(note for note in notes if note != "ok")
    took = "?" if timing == "unknown" else f"{'~' * (timing == 'inferred')}{span.ms:.0f}"
    return f"{span.name} {took}" + (f" [{', '.join(notes)}]" if notes else "")
