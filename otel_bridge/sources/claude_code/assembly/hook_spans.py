"""This module finds the call, the subagent or the round that set off each run of one of the user's own hooks."""

from otel_bridge.assembly.builder import AgentRun, Anchor
from otel_bridge.assembly.wrapped_hooks import HookInvocation, HookRun, PendingHookRuns, finish_blocked_round
from otel_bridge.model import ids
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent
from otel_bridge.sources.claude_code.assembly.rounds import Rounds
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_code.assembly.subagents import Subagents

_BEFORE_ANY_PROMPT = ("SessionStart", "Setup")
_WITHIN_A_ROUND = ("UserPromptSubmit", "UserPromptExpansion", "PostToolBatch", "Stop")


class HookSpans:
    """This takes the hook runs of one session. They wait in `pending` until their parents have been read."""

    def __init__(self, scope: SessionScope, rounds: Rounds, subagents: Subagents) -> None:
        self.pending = PendingHookRuns(self._find_parent, self._guess_parent)
        self._scope = scope
        self._rounds = rounds
        self._subagents = subagents

    def add(self, event: HookEvent, run: HookRun) -> None:
        hook = HookInvocation(event.payload.hook_event_name, event.time_ns, run)
        if event.blocks_prompt:
            self._add_blocked_round(event, hook)
        else:
            self.pending.add(event, hook)

    def _find_parent(self, event: HookEvent, hook: HookInvocation) -> Anchor | None:
        call_id = event.payload.tool_use_id
        if hook.event_name == "PermissionRequest":
            call_id = self._scope.hooks.call_asked_about(event)
        if call_id:
            return self._subagents.call_anchors.get(self._scope.hook_call_ids.call_keys.get(call_id, call_id))
        run = self._find_run(event, hook)
        return run.anchor if run else None

    def _find_run(self, event: HookEvent, hook: HookInvocation) -> AgentRun | None:
        """Return the run of a hook that is about no tool call, or None if that run has not begun."""
        payload = event.payload
        name = hook.event_name
        rounds = self._rounds
        if payload.agent_id and payload.agent_type:
            agent = self._subagents.find(payload.agent_id)
            if agent is None or (name == "SubagentStart" and not agent.is_running):
                return None
            return agent.run
        if name in _BEFORE_ANY_PROMPT and payload.source != "compact":
            return self._warmup(event, hook)
        if name == "UserPromptSubmit" and not payload.prompt_id:
            # Older versions name no prompt. The hook's round is the one that begins at about its time.
            has_begun = rounds.current is not None and rounds.current.start_ns >= event.time_ns - SECOND
            return rounds.current if has_begun else None
        if payload.prompt_id and (payload.prompt_id in rounds.by_prompt_id or name in _WITHIN_A_ROUND):
            return rounds.by_prompt_id.get(payload.prompt_id)
        return rounds.current or self._warmup(event, hook)

    def _guess_parent(self, event: HookEvent, hook: HookInvocation) -> Anchor:
        run = self._rounds.current or self._warmup(event, hook)
        return run.anchor

    def _warmup(self, event: HookEvent, hook: HookInvocation) -> AgentRun:
        """Return the warm-up, stretched to include the hook."""
        warmup = self._rounds.warmup_at(hook.start_ns)
        warmup.attributes.update(self._scope.builder.projects.attributes(event.payload.cwd, None))
        self._rounds.extend_warmup(hook.run.end_ns)
        return warmup

    def _add_blocked_round(self, event: HookEvent, hook: HookInvocation) -> None:
        """Make the round of a blocked prompt. It leaves no row, so it is known only from the hook."""
        payload = event.payload
        rounds = self._rounds
        builder = self._scope.builder
        # A prompt that was typed in mid-round has the id of the running round, which is not the one that is blocked.
        own_prompt_id = payload.prompt_id if payload.prompt_id != rounds.prompt_id else None
        key = self._scope.id_key(own_prompt_id, event.time_ns)
        span_id = ids.span_id("round", key)
        blocked = builder.open_round(ids.trace_id("round", key), span_id, event.time_ns, is_turn=False)
        blocked.attributes.update(self._scope.builder.projects.attributes(payload.cwd, None))
        blocked.closed = not builder.claim(span_id)
        if own_prompt_id:
            rounds.by_prompt_id[own_prompt_id] = blocked
            rounds.blocked_prompt_ids.add(own_prompt_id)
        finish_blocked_round(blocked, payload.prompt or "", hook, payload.prompt_length)
