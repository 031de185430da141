"""Builds AG-UI events and requests in a few words, and assembles them without a file."""

import json

from otel_bridge.assembly.assembler import FileInfo, Options, Output
from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.delivery.otlp import Resources
from otel_bridge.model.findings import Location
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.sources.ag_ui.source import SOURCE
from tests.support.places import RECORDINGS
from tests.support.spans import assert_sound, spans_of, tree

CAPTURED = RECORDINGS / "ag-ui"
T0_MS = 1_780_000_000_123


def event(name, ms=None, /, **fields):
    """Make an event that arrived `ms` milliseconds after T0_MS, or one without a time."""
    record = {"type": name, **fields}
    if ms is not None:
        record["_received_ms"] = T0_MS + ms
    return record


def started(ms=0, run="r1", thread="t1", **fields):
    return event("RUN_STARTED", ms, threadId=thread, runId=run, **fields)


def finished(ms, **fields):
    return event("RUN_FINISHED", ms, **fields)


def text(*pieces, key="m1", **fields):
    """Make the events of one message. Each piece is a time and a text."""
    return [
        event("TEXT_MESSAGE_START", pieces[0][0], messageId=key, role="assistant", **fields),
        *(event("TEXT_MESSAGE_CONTENT", ms, messageId=key, delta=delta, **fields) for ms, delta in pieces),
        event("TEXT_MESSAGE_END", pieces[-1][0], messageId=key, **fields),
    ]


def call(key, tool, began, written, arguments="{}", **fields):
    """Make the events in which the model writes a tool call."""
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
    """Make the assistant's message that asks for a tool call."""
    function = {"name": tool, "arguments": arguments}
    return {"id": message, "role": "assistant", "toolCalls": [{"id": key, "type": "function", "function": function}]}


def tool_message(key, content="done", **fields):
    return {"id": f"result-{key}", "role": "tool", "toolCallId": key, "content": content, **fields}


def sse(events):
    """Encode events as server-sent events."""
    return "".join(f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in events).encode()


def untimed(events):
    """Remove the times from events."""
    return [{key: value for key, value in each.items() if key not in ("_received_ms", "timestamp")} for each in events]


def exported(spans, level=Level.NONE):
    """Return spans as a backend would get them."""
    policy = ContentPolicy(level)
    lines = json_lines([policy.apply(span) for span in spans], Resources("", {}))
    return spans_of(map(json.loads, b"".join(lines).split(b"\n")[:-1]))


def assemble(*records, level=Level.NONE, out=None, **options):
    """Assemble events and requests, given singly or in lists, as one file, and check that the trees are sound."""
    out = Output() if out is None else out
    assembler = SOURCE.assembler(out, Options(Level(level), **{"prices": False} | options))
    assembler.begin(FileInfo("run.jsonl", T0_MS * 1_000_000, {}))
    flat = []
    for each in records:
        flat += each if isinstance(each, list) else [each]
    for line, record in enumerate(flat, 1):
        assembler.feed(record, Location("run.jsonl", line))
    assembler.close()
    spans = exported(out.take_spans(), Level(level))
    assert_sound(spans)
    assert tree(spans).count("\n") >= len(spans), "a span is its own ancestor"
    return spans


def findings(*records):
    """Return the findings in some records, each with its line."""
    out = Output()
    assemble(*records, out=out)
    return [f"{finding.location.line} {finding.rule}: {finding.message}" for finding in out.findings]


def runs(spans):
    """Return the runs' own spans, the earliest first."""
    return sorted((span for span in spans if span.kind == "round"), key=lambda span: span.start)


def run_of(*records, **options):
    """Return the span of the only run in some records."""
    (run,) = runs(assemble(*records, **options))
    return run


def under(span, *prefixes):
    """Return the span's attributes whose names begin with one of the prefixes, without that prefix."""
    found = {}
    for prefix in prefixes:
        for name, value in span.attributes.items():
            if name.startswith(prefix):
                found[name.removeprefix(prefix)] = value
    return found


def timed(span):
    """Label a span for `tree` with its milliseconds and anything unusual. `~` means inferred, and `?` unknown."""
    durations = {"measured": f"{span.ms:.0f}", "inferred": f"~{span.ms:.0f}", "unknown": "?"}
    label = f"{span.name} {durations[span['otel_bridge.timing']]}"
    notes = []
    for note in (span.outcome, span.get("error.type"), span.get("otel_bridge.match")):
        if note and note != "ok" and note not in notes:
            notes.append(note)
    if notes:
        label += f" [{', '.join(notes)}]"
    return label


def below(*records, **options):
    """Return the lines of the tree under a run that holds the records and lasts one second."""
    spans = assemble(started(), *records, finished(1000), **options)
    lines = tree(spans, timed).splitlines()
    return [line.removeprefix("  ") for line in lines[1:]]


def step(name, began, ended, *inside):
    """Make the events of a step, around the events inside it."""
    return [event("STEP_STARTED", began, stepName=name), *inside, event("STEP_FINISHED", ended, stepName=name)]


def messages_snapshot(ms, *messages):
    return event("MESSAGES_SNAPSHOT", ms, messages=list(messages))


def raw(name, ms, run_id, *parents, label="", tags=(), metadata=None, **data):
    """Make a RAW event that holds an event of LangGraph."""
    inner = {
        "event": name,
        "run_id": run_id,
        "name": label,
        "parent_ids": list(parents),
        "tags": list(tags),
        "data": data,
        "metadata": metadata or {},
    }
    return event("RAW", ms, event=inner)


def node(phase, ms, name, number=1):
    """Make the RAW event of a node that runs in step `number` of the graph `g`."""
    metadata = {"langgraph_step": number}
    return raw(f"on_chain_{phase}", ms, f"{name}{number}", "g", label=name, tags=["graph:step:1"], metadata=metadata)
