"""A session without a rollout, as `--ephemeral` gives, has only hook events. This makes its lines of them."""

from collections.abc import Iterator

from otel_bridge.assembly.lenient_json import to_json
from otel_bridge.model.times import SECOND
from otel_bridge.sources.codex.assembly import tools
from otel_bridge.sources.codex.assembly.hook_events import HookEvent, HookPayload
from otel_bridge.sources.codex.assembly.records import Line, Payload

# Another hook can block the stop, and the turn then goes on. The next request shows that.
_STOP_GRACE = 5 * SECOND
_FAILURE_GRACE = 60 * SECOND  # Codex waits up to half a minute before it tries again.
_NAMESPACES = ("collaboration", "multi_agent_v1")  # Hooks get these joined to the tool's name.

TimedRecord = tuple[int, Line]


class HookReplay:
    """Turns the hook events of one thread into the lines that its rollout would have."""

    def __init__(self) -> None:
        self.deadline_ns: int | None = None  # By then the turn has ended, unless more of it has come.
        self.turn_id = ""
        self._end: TimedRecord | None = None
        self._last_response_id: str | None = None

    def lines(self, event: HookEvent) -> Iterator[TimedRecord]:
        payload = event.payload
        if payload.hook_event_name == "SessionEnd" or (payload.turn_id and payload.turn_id != self.turn_id):
            yield from self.take_end()
        if not payload.turn_id:
            return
        self._end = None
        self.deadline_ns = None
        if payload.turn_id != self.turn_id:
            self.turn_id = payload.turn_id
            yield event.time_ns, _event("task_started", turn_id=payload.turn_id, root_turn_id="")
            yield event.time_ns, Line("turn_context", Payload(model=payload.model, cwd=payload.cwd))
        if line := self._line_of(event):
            yield event.time_ns, line

    def take_end(self) -> list[TimedRecord]:
        """Return the line that ends the turn, if the last event may have been its end."""
        end = self._end
        self._end = None
        self.deadline_ns = None
        return [] if end is None else [end]

    def _line_of(self, event: HookEvent) -> Line | None:
        payload = event.payload
        match payload.hook_event_name:
            case "UserPromptSubmit":
                return _event("user_message", message=payload.prompt, prompt_length=payload.prompt_length)
            case "PreToolUse":
                name = tool_of(payload.tool_name or "unknown")
                call = Payload("function_call", call_id=payload.tool_use_id, name=name, arguments=payload.tool_input)
                return Line("response_item", call)
            case "PostToolUse":
                output = Payload("function_call_output", call_id=payload.tool_use_id, output=_output_of(payload))
                return Line("response_item", output)
            case "PostModelRequest" if payload.status == "completed":
                self._last_response_id = payload.response_id
                usage = Payload(response_id=payload.response_id, usage=payload.token_usage, model=payload.model)
                return Line("token_usage_record", usage)
            case "PostModelRequest" if payload.status == "failed":
                self._may_end(event, _FAILURE_GRACE, _event("task_complete", error={"message": payload.error}))
            case "PostCompact":
                if payload.trigger == "manual":
                    self._may_end(event, _STOP_GRACE, _event("task_complete"))
                return Line("compacted", Payload(compaction_response_id=self._last_response_id))
            case "Stop" | "SubagentStop":
                end = _event("task_complete", last_agent_message=payload.last_assistant_message)
                self._may_end(event, _STOP_GRACE, end)
            case "Interrupt":
                return _event("turn_aborted")
        return None

    def _may_end(self, event: HookEvent, grace_ns: int, line: Line) -> None:
        self._end = (event.time_ns, line)
        self.deadline_ns = event.time_ns + grace_ns


def tool_of(hook_name: str) -> str:
    """Return the name under which a rollout has the tool that hooks know by this name."""
    if hook_name == "Bash":
        return tools.SHELL
    for namespace in _NAMESPACES:
        hook_name = hook_name.removeprefix(namespace)
    return hook_name


def _output_of(payload: HookPayload) -> str:
    response = payload.tool_response
    return response if isinstance(response, str) else to_json(response).decode() if response else ""


def _event(kind: str, **fields: object) -> Line:
    return Line("event_msg", Payload(kind, **fields))  # type: ignore[arg-type]
