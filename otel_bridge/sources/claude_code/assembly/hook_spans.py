"""Gives the runs of somebody's own hooks their place, once the call, agent or round that set them off is known."""

import re

from otel_bridge.assembly.turns import project_attributes
from otel_bridge.model import ids, names
from otel_bridge.model.span import GUESS, Kind, Outcome, Span, SpanEvent, Timing, span_name
from otel_bridge.model.times import SECOND
from otel_bridge.privacy.content_names import CONTENT
from otel_bridge.sources.claude_code.assembly.agents import Agents
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent, HookRun
from otel_bridge.sources.claude_code.assembly.rounds import Rounds
from otel_bridge.sources.claude_code.assembly.runs import Anchor, Run
from otel_bridge.sources.claude_code.assembly.scope import SERVICE, Scope

# A blocking hook can hold back the row that it belongs to until it ends; the row then follows within about a second.
_PATIENCE = 10 * SECOND
_BEFORE_ANY_PROMPT = ("SessionStart", "Setup")
_WITHIN_A_ROUND = ("UserPromptSubmit", "UserPromptExpansion", "PostToolBatch", "Stop")
_REFUSALS = ("block", "deny", "stop")
_SPAN_ID = re.compile(r"[0-9a-f]{16}")


def blocks_prompt(event: HookEvent) -> bool:
    return (
        event.payload.hook_event_name == "UserPromptSubmit"
        and event.run is not None
        and _verdict(event.run) in _REFUSALS
    )


class HookSpans:
    def __init__(self, scope: Scope, rounds: Rounds, agents: Agents) -> None:
        self.scope = scope
        self.waiting: list[tuple[HookEvent, HookRun]] = []
        self._rounds = rounds
        self._agents = agents

    @property
    def deadline_ns(self) -> int | None:
        return min((run.end_ns + _PATIENCE for _, run in self.waiting), default=None)

    def add(self, event: HookEvent, run: HookRun) -> None:
        if blocks_prompt(event):
            self._emit_denied_round(event, run)
        else:
            self.waiting.append((event, run))

    def location(self, now_ns: int) -> None:
        waiting = self.waiting
        self.waiting = []
        for event, run in waiting:
            if anchor := self._anchor(event, run):
                self._emit(event, run, anchor)
            elif now_ns >= run.end_ns + _PATIENCE:
                host = self._rounds.current or self._warmup(event, run)
                self._emit(event, run, Anchor(host, host.span_id), guess=True)
            else:
                self.waiting.append((event, run))

    def _anchor(self, event: HookEvent, run: HookRun) -> Anchor | None:
        payload = event.payload
        rounds = self._rounds
        name = payload.hook_event_name
        call_id = self.scope.hooks.call_asked_about(event) if name == "PermissionRequest" else payload.tool_use_id
        host: Run | None
        if call_id:
            return self._agents.anchors.get(call_id)
        if payload.agent_id and payload.agent_type:
            agent = self._agents.find(payload.agent_id)
            host = agent.run if agent and (agent.running or name != "SubagentStart") else None
        elif name in _BEFORE_ANY_PROMPT and payload.source != "compact":
            host = self._warmup(event, run)
        elif name == "UserPromptSubmit" and not payload.prompt_id:
            host = rounds.current if rounds.current and rounds.current.start_ns >= event.time_ns - SECOND else None
        elif payload.prompt_id and (payload.prompt_id in rounds.by_prompt or name in _WITHIN_A_ROUND):
            host = rounds.by_prompt.get(payload.prompt_id)
        else:
            host = rounds.current or self._warmup(event, run)
        return Anchor(host, host.span_id) if host else None

    def _warmup(self, event: HookEvent, run: HookRun) -> Run:
        warmup = self._rounds.warmup_at(event.time_ns)
        warmup.attributes.update(project_attributes(event.payload.cwd, None))
        self._rounds.extend_warmup(run.end_ns)
        return warmup

    def _emit_denied_round(self, event: HookEvent, run: HookRun) -> None:
        """A blocked prompt leaves no row, so its round is known only from the hook."""
        payload = event.payload
        rounds = self._rounds
        mid_round = not payload.prompt_id or payload.prompt_id == rounds.prompt_id
        key = f"{self.scope.session_id} {event.time_ns}" if mid_round else payload.prompt_id or ""
        denied = Run(self.scope, Kind.ROUND, ids.span_id("round", key), event.time_ns, ids.trace_id("round", key))
        denied.subject = SERVICE
        denied.attributes = project_attributes(payload.cwd, None) | {names.TRIGGER: "prompt"}
        denied.closed = not self.scope.is_new(denied.span_id)
        denied.add_prompt(payload.prompt or "", event.time_ns, "prompt")
        if not mid_round:
            rounds.by_prompt[key] = denied
            rounds.denied.add(key)
        self._emit(event, run, Anchor(denied, denied.span_id))
        denied.finish(run.end_ns, Outcome.DENIED)

    def _emit(self, event: HookEvent, run: HookRun, anchor: Anchor, *, guess: bool = False) -> None:
        span_id = _id_from(run.span_id) or ids.span_id("hook", self.scope.session_id, run.name, str(event.time_ns))
        if not self.scope.is_new(span_id):
            return
        verdict = _verdict(run)
        outcome = Outcome.DENIED if verdict in _REFUSALS else Outcome.ERROR if verdict == "error" else Outcome.OK
        attributes = self.scope.attributes(Kind.HOOK, outcome, Timing.MEASURED, "hook_error")
        attributes[names.HOOK_EVENT] = event.payload.hook_event_name
        attributes[names.HOOK_VERDICT] = verdict
        if run.exit_code is not None:
            attributes[names.EXIT_CODE] = run.exit_code
        if guess:
            attributes[names.MATCH] = GUESS
        known = {inner.span_id for inner in run.spans}
        for inner in run.spans:
            if (inner_id := _id_from(inner.span_id)) and self.scope.is_new(inner_id):
                parent_id = (inner.parent_id in known and _id_from(inner.parent_id)) or span_id
                fields = inner.attributes | {names.SESSION_ID: self.scope.session_id}
                end_ns = max(inner.start_ns, inner.end_ns)
                span = Span(b"", inner_id, parent_id, inner.name, inner.start_ns, end_ns, fields, SERVICE)
                span.content = {name: fields.pop(name) for name in sorted(CONTENT & fields.keys())}
                span.events = [SpanEvent(*each) for each in inner.events]
                span.error = inner.error
                anchor.run.emit(span)
        name = span_name(Kind.HOOK, run.name)
        end_ns = max(run.end_ns, event.time_ns)
        anchor.run.emit(
            Span(b"", span_id, anchor.span_id, name, event.time_ns, end_ns, attributes, SERVICE, summary=run.reason)
        )


def _verdict(run: HookRun) -> str:
    return run.verdict or ("block" if run.exit_code == 2 else "error" if run.exit_code else "none")


def _id_from(text: str) -> bytes:
    return bytes.fromhex(text) if _SPAN_ID.fullmatch(text) and int(text, 16) else b""
