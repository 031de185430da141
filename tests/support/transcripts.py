"""Writes a Claude Code session as the CLI would: rows in a transcript, and the hook payloads that go with them."""

import json
import time
import uuid
from datetime import UTC, datetime

LONG_AGO = 1_750_000_000.0
MODEL = "claude-sonnet-4-5"


class Writer:
    """Each step is one second after the last, or with `start=None` happens now. `fire` is given each hook payload."""

    def __init__(self, folder, session=None, start=LONG_AGO, fire=lambda payload: None):
        folder.mkdir(parents=True, exist_ok=True)
        self.session = session or str(uuid.uuid4())
        self.path = folder / f"{self.session}.jsonl"
        self.prompt_id = None
        self.now = start
        self._fire = fire
        self._count = 0

    def row(self, kind, **fields):
        self._count += 1
        self.now = self.now and self.now + 1
        stamp = datetime.fromtimestamp(self.now or time.time(), UTC).isoformat(timespec="milliseconds")
        base = {"type": kind, "uuid": self._id("row"), "sessionId": self.session, "cwd": "/home/dev/shop"}
        with self.path.open("a") as file:
            file.write(json.dumps(base | {"timestamp": stamp, "version": "2.1.358"} | fields) + "\n")

    def payload(self, event, **fields):
        base = {"session_id": self.session, "transcript_path": str(self.path), "cwd": "/home/dev/shop"}
        return base | {"prompt_id": self.prompt_id, "hook_event_name": event} | fields

    def hook(self, event, **fields):
        self._fire(self.payload(event, **fields))

    def prompt(self, text="Do it."):
        self.prompt_id = self._id("prompt")
        self.hook("UserPromptSubmit", prompt=text)
        self.row("user", promptId=self.prompt_id, message={"role": "user", "content": text})

    def respond(self, *blocks, stop="end_turn", **usage):
        usage = {"input_tokens": 100, "output_tokens": 10} | usage
        message = {"id": self._id("msg"), "model": MODEL, "content": blocks, "stop_reason": stop, "usage": usage}
        self.row("assistant", message=message)

    def start_call(self, name="Bash", **arguments):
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
        call = self.start_call(name, **arguments)
        self.end_call(call, result, failed)
        return call

    def stop(self, reply="Done."):
        self.respond({"type": "text", "text": reply})
        self.hook("Stop", last_assistant_message=reply)
        self.row("system", subtype="stop_hook_summary", hookErrors=[])

    def round(self, text="Do it.", calls=1):
        """It has 2 * calls + 2 spans."""
        self.prompt(text)
        for _ in range(calls):
            self.call()
        self.stop()
        return self

    def _id(self, kind):
        return f"{kind}_{self.session[:8]}_{self._count}"
