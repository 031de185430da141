"""This module writes the rows of a session at chosen times, for tests that are about durations."""

import json

from tests.support.running import convert
from tests.support.spans import assert_sound
from tests.support.transcripts import LONG_AGO, Writer


class TimedWriter(Writer):
    """`at` says how many seconds after the start the next row is written. Hook events are kept in `events`."""

    def __init__(self, folder):
        super().__init__(folder)
        self.events = []
        self.at(0).prompt()

    def at(self, seconds):
        self.now = LONG_AGO + seconds - 1
        return self

    def ask(self, name, **arguments):
        """Write a response with one call, and return the id of that call."""
        return self.start_call(name, **arguments)["tool_use_id"]

    def result(self, call_id, text="ok", failed=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed}
        self.row("user", message={"role": "user", "content": [block]}, **fields)

    def say(self, text, **fields):
        self.row("user", message={"role": "user", "content": text}, **fields)

    def progress(self, call_id, kind, **data):
        self.row("progress", parentToolUseID=call_id, toolUseID=call_id, data={"type": kind} | data)

    def hook_ran(self, event, trigger_id, kind="hook_success", **fields):
        self.row("attachment", attachment={"type": kind, "hookEvent": event, "toolUseID": trigger_id} | fields)

    def log(self, seconds, event, run=None, **fields):
        """Keep a hook event for a log. `run` is the record of a wrapped hook."""
        record = {"received_ns": nanoseconds(seconds), "payload": self.payload(event, **fields)}
        self.events.append(record | ({"hook": run} if run else {}))

    def spans(self, *flags):
        """Import the transcript, together with the events that were logged."""
        if self.events:
            self.path.with_name("hooks.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in self.events))
        spans = convert(self.path.parent, *flags)
        assert_sound(spans)
        return spans


def nanoseconds(seconds):
    return int(LONG_AGO) * 10**9 + round(seconds * 10**9)


def interval(span):
    """Return the start and the end of a span, in seconds after the start of its session."""
    return round(span.start / 1e9 - LONG_AGO, 2), round(span.end / 1e9 - LONG_AGO, 2)
