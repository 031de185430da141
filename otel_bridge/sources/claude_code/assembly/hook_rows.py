"""Plays hook events as the rows that a transcript would have held, for work that no transcript confirms."""

from collections.abc import Iterable, Iterator

from msgspec import Raw

from otel_bridge.assembly.lenient_json import to_json
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import BatchCall, HookEvent, HookPayload
from otel_bridge.sources.claude_code.assembly.rows import (
    NOTHING,
    Attachment,
    Block,
    CallSeenLate,
    Compaction,
    Decision,
    Message,
    TranscriptRow,
    load_text,
)

UNLOGGED_PROMPT = "otel_bridge.unlogged-prompt"  # the subtype of a user row that stands in for a prompt nobody logged
STOPPED = "otel_bridge.stopped"  # the subtype of a system row that stands for a Stop, which a hook may still block
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch")


class HookRows:
    def __init__(self) -> None:
        self.prompt_id: str | None = None
        self.in_round = False
        self._started: Recent[str, bool] = Recent(10_000)  # call id to whether it has ended
        self._agents: dict[str, None] = {}
        self._last: dict[str, tuple[int, HookPayload]] = {}
        self._compacting_since = 0

    def know_agents(self, agent_ids: Iterable[str]) -> None:
        self._agents.update(dict.fromkeys(agent_ids))

    def rows(self, event: HookEvent) -> Iterator[TranscriptRow]:
        payload = event.payload
        if self._is_repeat(event):
            return
        for row in self._rows(event, payload, payload.hook_event_name):
            row.timestamp = event.time_ns or None
            row.cwd = payload.cwd
            row.prompt_id = payload.prompt_id
            if row.type != "cost-state":
                row.agent_id = payload.agent_id
            yield row

    def _is_repeat(self, event: HookEvent) -> bool:
        """Each hook that is installed for an event logs it."""
        name = event.payload.hook_event_name
        time_ns, payload = self._last.get(name, (0, None))
        self._last[name] = (event.time_ns, event.payload)
        return payload == event.payload and bool(time_ns) and abs(event.time_ns - time_ns) < SECOND

    def _rows(self, event: HookEvent, payload: HookPayload, name: str) -> Iterator[TranscriptRow]:
        if payload.agent_id:
            if name == "SubagentStop" and not payload.agent_type and payload.agent_id not in self._agents:
                return  # an internal helper, such as the one that compacts
            if name == "SubagentStart" or payload.agent_id not in self._agents:
                self._agents[payload.agent_id] = None
                yield TranscriptRow(
                    "user", None if name == "SubagentStart" else UNLOGGED_PROMPT, message=Message(content="")
                )
        elif name == "UserPromptSubmit":
            yield from self._prompt(payload)
        elif name in (*_TOOL_EVENTS, "Stop", "StopFailure") and self._needs_round(payload):
            self.prompt_id = payload.prompt_id
            self.in_round = True
            yield TranscriptRow("user", UNLOGGED_PROMPT, payload.prompt_id, message=Message(content=""))

        if name in _TOOL_EVENTS:
            yield from self._tool(payload, name)
        elif name in ("Stop", "SubagentStop"):
            yield TranscriptRow(
                "assistant", message=Message(content=payload.last_assistant_message or "", stop_reason="end_turn")
            )
            yield TranscriptRow("system", STOPPED)
            self.in_round &= name != "Stop"
        elif name == "StopFailure":
            reply = Message(model="<synthetic>", content=payload.last_assistant_message or "")
            yield TranscriptRow("assistant", message=reply, is_api_error_message=True)
            self.in_round &= bool(payload.agent_id)
        elif name == "Interrupt" and payload.prompt_id == self.prompt_id:
            self.in_round = False
            yield TranscriptRow("user", message=Message(content="[Request interrupted by user]"))
        elif name == "PreCompact":
            self._compacting_since = event.time_ns
        elif name == "PostCompact":
            took_ms = (event.time_ns - self._compacting_since) / MILLISECOND if self._compacting_since else None
            self._compacting_since = 0
            yield TranscriptRow(
                "system", "compact_boundary", compact_metadata=Compaction(payload.trigger, duration_ms=took_ms)
            )
        elif name == "SessionEnd":
            self.in_round = False
            yield TranscriptRow("cost-state")

    def _needs_round(self, payload: HookPayload) -> bool:
        if payload.prompt_id:
            return payload.prompt_id != self.prompt_id
        # After a Stop, more work is a blocked Stop going on, unless this log has no prompts at all.
        return not self.in_round and "UserPromptSubmit" not in self._last

    def _prompt(self, payload: HookPayload) -> Iterator[TranscriptRow]:
        text = payload.prompt or ""
        if payload.prompt_id and payload.prompt_id == self.prompt_id:
            yield TranscriptRow("attachment", attachment=Attachment("queued_command", Raw(to_json(text))))
        else:
            self.prompt_id = payload.prompt_id
            self.in_round = True
            yield TranscriptRow("user", uuid=payload.prompt_id, message=Message(content=text))

    def _tool(self, payload: HookPayload, name: str) -> Iterator[TranscriptRow]:
        calls = payload.tool_calls or [
            BatchCall(payload.tool_use_id or "", payload.tool_name, payload.tool_input, payload.tool_response)
        ]
        for call in calls:
            ended = self._started.get(call.tool_use_id)
            if ended or not call.tool_use_id:
                continue
            if ended is None:
                kind = Block if name == "PreToolUse" else CallSeenLate
                use = kind("tool_use", id=call.tool_use_id, name=call.tool_name, input=call.tool_input)
                yield TranscriptRow("assistant", message=Message(content=[use], stop_reason="tool_use"))
            self._started[call.tool_use_id] = name != "PreToolUse"
            if name == "PreToolUse":
                continue
            result = Block("tool_result", tool_use_id=call.tool_use_id, content=call.tool_response)
            row = TranscriptRow("user", message=Message(content=[result]), tool_use_result=call.tool_response)
            if name == "PostToolUseFailure":
                result.is_error = True
                result.content = payload.error
                row.tool_denial_kind = "interrupted" if payload.is_interrupt else None
            elif name == "PostToolBatch":
                # The batch has no error flag. A call that began and has no end of its own was not let run.
                text = load_text(call.tool_response)
                result.is_error = ended is not None or "<tool_use_error>" in text
                row.tool_use_result = NOTHING
                if ended is not None and not text.startswith("<tool_use_error>"):
                    row.tool_denial_kind = "user-rejected" if text.startswith("The user") else "permission-rule"
                    row.permission_decision = Decision("hook" if text.startswith("PreToolUse:") else None)
            yield row
