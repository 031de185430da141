"""This module makes the waits for a person whom an MCP server asks for input. Only hook events tell of those."""

import re

import msgspec

from otel_bridge.assembly.builder import INTERRUPTED, SUCCESS, AgentRun, EndStatus, Operation, ToolExecution
from otel_bridge.model import ids, names
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent

ELICITATION_EVENTS = ("Elicitation", "ElicitationResult")

_STATUS_BY_ACTION = {"decline": EndStatus(Outcome.DENIED), "cancel": INTERRUPTED}
_NOT_IN_TOOL_NAMES = re.compile(r"[^A-Za-z0-9_-]")
# A hook is stamped when its process has started, which can be after a quick call has ended.
_HOOK_DELAY = SECOND // 4


class _Elicitation(msgspec.Struct):
    """This is one request of a server for a person's input."""

    tool_prefix: str
    asked_ns: int
    answered_ns: int = 0
    action: str = ""


class Elicitations:
    """This holds a session's elicitations until the call ends in which they were made. They name only the server."""

    def __init__(self) -> None:
        self._pending: list[_Elicitation] = []

    def add(self, event: HookEvent) -> None:
        """Take an Elicitation or ElicitationResult event."""
        prefix = f"mcp__{_NOT_IN_TOOL_NAMES.sub('_', event.payload.mcp_server_name or '')}__"
        unanswered = [each for each in self._pending if each.tool_prefix == prefix and not each.answered_ns]
        if event.payload.hook_event_name == "ElicitationResult":
            if unanswered:
                unanswered[-1].answered_ns = event.time_ns
                unanswered[-1].action = event.payload.action or ""
        elif not unanswered or event.time_ns - unanswered[-1].asked_ns >= SECOND:
            # An event that follows any sooner is the same one, from another hook that is installed for it.
            self._pending.append(_Elicitation(prefix, event.time_ns))

    def add_waits(self, run: AgentRun, call: ToolExecution) -> None:
        """Make a wait for each elicitation that the call's server made during the call."""
        during = [
            each
            for each in self._pending
            if call.name.startswith(each.tool_prefix) and call.start_ns <= each.asked_ns <= call.end_ns + _HOOK_DELAY
        ]
        for index, elicitation in enumerate(during):
            self._pending.remove(elicitation)
            span_id = ids.span_id("elicitation", call.span_id.hex(), str(index))
            run.add_wait(_wait(span_id, elicitation, call), call, "input")


def _wait(span_id: bytes, elicitation: _Elicitation, call: ToolExecution) -> Operation:
    if not elicitation.answered_ns:
        status = SUCCESS if call.status.outcome is Outcome.OK else INTERRUPTED
        timing = Timing.UNKNOWN if call.timing is Timing.UNKNOWN else Timing.INFERRED
        return Operation(span_id, elicitation.asked_ns, call.end_ns, timing, status)
    status = _STATUS_BY_ACTION.get(elicitation.action, SUCCESS)
    wait = Operation(span_id, elicitation.asked_ns, elicitation.answered_ns, Timing.MEASURED, status)
    if elicitation.action == "accept":
        wait.attributes = {names.APPROVAL_GRANTED: True}
    return wait
