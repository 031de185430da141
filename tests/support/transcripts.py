"""This module writes a Claude Code session as the CLI would: a transcript, and the hook payloads that go with it."""

import json
import time
import uuid
from datetime import UTC, datetime

LONG_AGO = 1_750_000_000.0
MODEL = "claude-sonnet-4-5"


class Writer:
    """The writer adds to one session, and calls `fire` with each hook payload.

    Each row is one second after the last. With `start=None`, each has the time at which it is written.
    """

    def __init__(self, folder, session=None, start=LONG_AGO, fire=lambda payload: None, cwd="/home/dev/shop"):
        folder.mkdir(parents=True, exist_ok=True)
        self.session = session or str(uuid.uuid4())
        self.path = folder / f"{self.session}.jsonl"
        self.cwd = str(cwd)
        self.prompt_id = None
        self.now = start
        self._fire = fire
        self._count = 0

    def row(self, kind, **fields):
        """Append a row of this type to the transcript."""
        self._count += 1
        if self.now:
            self.now += 1
        stamp = datetime.fromtimestamp(self.now or time.time(), UTC).isoformat(timespec="milliseconds")
        base = {"type": kind, "uuid": self._id("row"), "sessionId": self.session, "cwd": self.cwd}
        with self.path.open("a") as file:
            file.write(json.dumps(base | {"timestamp": stamp, "version": "2.1.358"} | fields) + "\n")

    def payload(self, event, **fields):
        """Return the payload that a hook would get for this event."""
        base = {"session_id": self.session, "transcript_path": str(self.path), "cwd": self.cwd}
        return base | {"prompt_id": self.prompt_id, "hook_event_name": event} | fields

    def hook(self, event, **fields):
        """Fire a hook event."""
        self._fire(self.payload(event, **fields))

    def prompt(self, text="Do it."):
        self.prompt_id = self._id("prompt")
        self.hook("UserPromptSubmit", prompt=text)
        self.row("user", promptId=self.prompt_id, message={"role": "user", "content": text})

    def respond(self, *blocks, stop="end_turn", **usage):
        """Write a response of the model with these content blocks."""
        usage = {"input_tokens": 100, "output_tokens": 10} | usage
        message = {"id": self._id("msg"), "model": MODEL, "content": blocks, "stop_reason": stop, "usage": usage}
        self.row("assistant", message=message)

    def start_call(self, name="Bash", **arguments):
        """Begin a tool call, and return it for `end_call`."""
        call = {"tool_use_id": self._id("toolu"), "tool_name": name, "tool_input": arguments or {"command": "ls"}}
        self.respond(
            {"type": "tool_use", "id": call["tool_use_id"], "name": name, "input": call["tool_input"]}, stop="tool_use"
        )
        self.hook("PreToolUse", **call)
        return call

    def end_call(self, call, result="done", failed=False):
        if failed:
            self.hook("PostToolUseFailure", **call, error=result, duration_ms=1)
        else:
            self.hook("PostToolUse", **call, tool_response=result, duration_ms=1)
        block = {"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": result, "is_error": failed}
        self.row("user", message={"role": "user", "content": [block]})

    def call(self, name="Bash", result="done", failed=False, **arguments):
        """Write a whole tool call."""
        call = self.start_call(name, **arguments)
        self.end_call(call, result, failed)
        return call

    def stop(self, reply="Done."):
        """Write the last response of a round, and end the round."""
        self.respond({"type": "text", "text": reply})
        self.hook("Stop", last_assistant_message=reply)
        self.row("system", subtype="stop_hook_summary", hookErrors=[])

    def round(self, text="Do it.", calls=1):
        """Write a whole round, which gives 2 * calls + 2 spans."""
        self.prompt(text)
        for _ in range(calls):
            self.call()
        self.stop()
        return self

    def _id(self, kind):
        return f"{kind}_{self.session[:8]}_{self._count}"
