"""Writes events as each of claude-mpm's senders does."""

from datetime import UTC, datetime, timedelta
from itertools import count

from otel_bridge.privacy.level import Level
from tests.support.event_logs import SECRET_TEXT, SECRETS, Feeder
from tests.support.places import RECORDINGS

FOLDER = RECORDINGS / "mpm-events"
START = datetime(2025, 12, 1, 9, 0, 0, 250_000, UTC)


class Sender:
    """Writes the events of one session. Each is `after` seconds later than the last."""

    def __init__(self, session="session-1", start=START):
        self.session = session
        self.now = start
        self.records = []
        self._numbers = count(1)

    def post(self, subtype, after=1, **details):
        self.now += timedelta(seconds=after)
        self.records.append(self.wrap(subtype, {"session_id": self.session} | details))
        return self.records[-1]

    def prompt(self, text="Do it.", **details):
        self.post("user_prompt", prompt_text=text, **details)
        return self

    def stop(self, **details):
        self.post("stop", **details)
        return self

    def call(self, tool="Bash", **arguments):
        self.end(self.start(tool, **arguments))
        return self

    def agent_stop(self, agent_type, agent_id="a1", **details):
        self.post("subagent_stop", agent_type=agent_type, agent_id=agent_id, **details)

    def swap_last_two(self):
        """Reorder the last two events, as if their posts had overtaken each other."""
        last = self.records.pop()
        self.records.insert(-1, last)

    def assembled(self, level=Level.SUMMARY):
        return Feeder("claude-mpm", level).feed(self.records).close()

    def _new_id(self, prefix):
        return f"{prefix}_{self.session}_{next(self._numbers)}"


class PythonHook(Sender):
    """It drops the call id, and has one slot for the correlation id, which the first end empties."""

    correlates = True
    _slot = None

    def wrap(self, subtype, details):
        stamp = {"timestamp": self.now.isoformat()}
        event = {"type": "hook", "subtype": subtype, "data": {"working_directory": "/srv/shop"} | details | stamp}
        return {"namespace": "", "event": "claude_event", "data": event | stamp}

    def start(self, tool, **arguments):
        self._slot = self._new_id("slot") if self.correlates else None
        self.post("pre_tool", tool_name=tool, tool_parameters=arguments, correlation_id=self._slot)
        if tool == "Task":
            agent_type = arguments["subagent_type"]
            self.post("subagent_start", 0.003, agent_type=agent_type, agent_id=f"{agent_type}_{self.session}")
        return tool

    def end(self, tool, **details):
        slot = self._slot
        self._slot = None
        usual = {"exit_code": 0, "success": True, "status": "success", "duration_ms": None}
        self.post("post_tool", tool_name=tool, correlation_id=slot, **usual | details)

    def hook(self, event, after=0.001, **details):
        self.post("hook_execution", after, **{"hook_name": event, "hook_type": event, "duration_ms": 20} | details)


class EarlyPythonHook(PythonHook):
    """It has no correlation id either."""

    correlates = False


class ShellHook(Sender):
    """It forwards Claude Code's payload, stamped with whole seconds and a correlation id that matches nothing."""

    def wrap(self, subtype, details):
        alias = f"{details.get('tool_name', subtype)}_{round(self.now.timestamp() * 1000)}000"
        event = {"type": "hook", "subtype": subtype, "timestamp": f"{self.now:%Y-%m-%dT%H:%M:%S}.000Z"}
        details = {"cwd": "/srv/shop", "hook_event_name": subtype} | details
        return {"event": "claude_event", "data": event | {"correlation_id": alias, "data": details}}

    def start(self, tool, agent_id=None, **arguments):
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": self._new_id("toolu"), "agent_id": agent_id}
        self.post("pre_tool", **call)
        return call

    def end(self, call, subtype="post_tool", **details):
        self.post(subtype, **call | details)


class EventBus(Sender):
    """It uses the envelope of the event bus, and names each call by its id."""

    names_calls = True

    def wrap(self, subtype, details):
        event = {"id": self._new_id("event"), "type": subtype, "topic": f"hook.{subtype}", "source": "claude_hooks"}
        event |= {"timestamp": self.now.isoformat(), "correlation_id": details.pop("correlation_id", None)}
        return {"event": "hook_event", "data": event | {"data": details}}

    def start(self, tool, **arguments):
        call = {"tool_name": tool, "tool_call_id" if self.names_calls else "correlation_id": self._new_id("call")}
        self.post("pre_tool", tool_parameters=arguments, **call)
        return call

    def end(self, call, **details):
        self.post("post_tool", **{"exit_code": 0, "success": True, "status": "success"} | call | details)


class CorrelatingBus(EventBus):
    """It names each call by a correlation id of its own."""

    names_calls = False


SENDERS = (PythonHook, EarlyPythonHook, ShellHook, EventBus, CorrelatingBus)


def busy_session(random, name):
    """Return rounds of calls, some parallel, failed, delegated, in the background, late or cut off by a prompt."""
    sender = random.choice(SENDERS)(name, START + timedelta(seconds=random.random()))
    hook = getattr(sender, "hook", lambda event: None)
    hook("SessionStart")
    background = []
    for _ in range(random.randint(1, 3)):
        for step in random.sample([sender.prompt, lambda sender=sender: hook("UserPromptSubmit")], 2):
            step()
        late = []
        for _ in range(random.randrange(4)):
            tools = random.choices(("Read", "Read", "Bash", "Task"), k=random.randint(1, 3))
            calls = [(tool, sender.start(tool, subagent_type="qa")) for tool in tools]
            hook("PreToolUse")
            for tool, call in random.sample(calls, len(calls)):
                if tool == "Task" and random.random() < 0.4:
                    background.append(f"a{len(sender.records)}")
                    sender.post("subagent_start", agent_type="qa", agent_id=background[-1])
                elif tool == "Task":
                    sender.call("Grep").agent_stop("qa", f"a{len(sender.records)}")
                (fate,) = random.choices(("ends", "ends late", "fails"), (8, 1, 1))
                if fate == "ends":
                    sender.end(call)
                elif fate == "ends late":
                    late.append(call)
        if random.random() < 0.5:
            sender.post("assistant_response", response_text="Done.")
        if random.random() < 0.8:
            sender.stop()
            hook("Stop")
        for call in late:
            sender.end(call)
        while background and random.random() < 0.6:
            sender.call("Glob", agent_id=background[-1]).agent_stop("qa", background.pop())
    return sender.records


def busy_log(random):
    records = [record for number in range(random.randint(1, 3)) for record in busy_session(random, f"s{number}")]
    return sorted(records, key=lambda record: record["data"]["timestamp"][:19])


def session_with_secrets(Sender):
    sender = Sender().prompt(SECRET_TEXT, git_branch=SECRETS[1])
    sender.end(sender.start("Bash", command=f"TOKEN={SECRETS[2]} curl {SECRET_TEXT}"), output=SECRET_TEXT)
    sender.end(sender.start("WebFetch", url=SECRET_TEXT, api_key=SECRETS[2]), status="error", error=SECRET_TEXT)
    sender.start(SECRETS[0])
    task = sender.start("Task", subagent_type="qa", prompt=SECRET_TEXT, description=SECRET_TEXT)
    sender.agent_stop("qa", last_assistant_message=SECRET_TEXT)
    sender.end(task, tool_response={"content": [{"text": SECRET_TEXT}]})
    sender.post("hook_execution", hook_name="Stop", success=False, error_message=SECRET_TEXT)
    sender.post("assistant_response", response_text=SECRET_TEXT)
    return sender
