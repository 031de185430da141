"""A writer makes up a session of OpenCode for the cases that no recording has. Each step takes a second."""

import itertools
import time

from tests.sources.opencode.stores import Database

LONG_AGO_MS = 1_790_000_000_000
TOKENS = {"input": 100, "output": 20, "reasoning": 0, "cache": {"read": 0, "write": 0}}
NO_TOKENS = TOKENS | {"input": 0, "output": 0}
REFUSAL = "The user rejected permission to use this specific tool call."

_serials = itertools.count(1)


def new_id(prefix):
    return f"{prefix}_{next(_serials):026}"


def default_database(home):
    return Database(home / ".local" / "share" / "opencode")


def recently_ms():
    return time.time_ns() // 1_000_000 - 600_000


class Writer:
    """Writes one session. The writers of its subagents share its clock."""

    def __init__(self, store, start_ms=LONG_AGO_MS, parent=None, directory="/home/dev/shop", version="1.19.5"):
        self.store = store
        self.id = new_id("ses")
        self.main_id = parent.main_id if parent else self.id
        self.clock = parent.clock if parent else [start_ms]
        self.directory = directory
        self.prompt_id = None
        self.info = {"id": self.id, "directory": directory, "version": version}
        self.info["time"] = {"created": self.now, "updated": self.now}
        if parent:
            self.info["parentID"] = parent.id
        store.put_session(self.info)

    @property
    def now(self):
        return self.clock[0]

    def wait(self, seconds=1):
        self.clock[0] += int(seconds * 1000)
        return self.now

    def subagent(self):
        return Writer(self.store, parent=self)

    def user(self, *parts, after=5):
        message = self._message("user", after)
        self.prompt_id = message["id"]
        for part in parts:
            self.part(message, **part)
        return message

    def prompt(self, text="Fix it.", after=5, **flags):
        return self.user({"type": "text", "text": text, **flags}, after=after)

    def begin(self, after=0.05, **fields):
        """Begin an assistant message, with its request under way."""
        usual = {"parentID": self.prompt_id, "modelID": "mock-model", "providerID": "mock", "agent": "build"}
        message = self._message("assistant", after, **(usual | {"tokens": NO_TOKENS} | fields))
        self.part(message, type="step-start")
        return message

    def part(self, message, **fields):
        part = {"id": new_id("prt"), "sessionID": self.id, "messageID": message["id"], **fields}
        self.store.put_part(part, self.now)
        return part

    def start_call(self, message, tool="bash", metadata=None, **arguments):
        state = {"status": "running", "input": arguments or {"command": "make"}, "time": {"start": self.wait()}}
        state["metadata"] = metadata or {}
        return self.part(message, type="tool", tool=tool, callID="call_0", state=state)

    def change_call(self, part, **state):
        part["state"] |= state
        self.store.put_part(part, self.now)

    def end_call(self, part, output="ok", error=None, seconds=1, **metadata):
        result = {"status": "error", "error": error} if error else {"status": "completed", "output": output}
        time = part["state"]["time"] | {"end": self.wait(seconds)}
        self.change_call(part, **result, time=time, metadata=part["state"]["metadata"] | metadata)

    def complete(self, message, reason="tool-calls", tokens=TOKENS, cost=0):
        self.part(message, type="step-finish", reason=reason, tokens=tokens, cost=cost)
        message["time"]["completed"] = self.wait(0.05)
        self.store.put_message(message | {"finish": reason, "tokens": tokens, "cost": cost}, self.now)

    def call(self, tool="bash", arguments=None, **result):
        """Write a whole message with one tool call."""
        message = self.begin()
        self.end_call(self.start_call(message, tool, **(arguments or {})), **result)
        self.complete(message)

    def say(self, text="Done.", tokens=TOKENS, cost=0, **fields):
        """Write a whole message with a final answer."""
        message = self.begin(**fields)
        self.part(message, type="text", text=text, time={"start": self.now, "end": self.wait()})
        self.complete(message, "stop", tokens, cost)

    def round(self, text="Fix it."):
        self.prompt(text)
        self.call(exit=0)
        self.say()

    def event(self, name, **fields):
        """Return what the plugin would report now."""
        ids = {"session_id": self.main_id, "own_session_id": self.id}
        places = {"cwd": self.directory, "data_folder": str(self.store.folder)}
        return {"hook_event_name": name, "time_ms": self.now, **ids, **places, **fields}

    def _message(self, role, after, **fields):
        message = {"id": new_id("msg"), "sessionID": self.id, "role": role, "time": {"created": self.wait(after)}}
        message |= {key: value for key, value in fields.items() if value is not None}
        self.store.put_message(message, self.now)
        return message
