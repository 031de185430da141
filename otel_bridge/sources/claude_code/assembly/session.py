"""One Claude Code session: takes its rows and hook events, and decides when waiting is over."""

from collections import deque
from typing import Any

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.turns import describe_open
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import HOUR, SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent
from otel_bridge.sources.claude_code.assembly.hook_rows import HookRows
from otel_bridge.sources.claude_code.assembly.hook_spans import HookSpans, blocks_prompt
from otel_bridge.sources.claude_code.assembly.rounds import TRANSCRIPT_LAG
from otel_bridge.sources.claude_code.assembly.routing import Router
from otel_bridge.sources.claude_code.assembly.rows import AgentMeta
from otel_bridge.sources.claude_code.assembly.scope import Scope

_NEVER = 2**63
_SPAN_IDS_REMEMBERED = 50_000  # about a 300 MB transcript; beyond that, repeats are caught on their way out


def new_family() -> Recent[bytes, str]:
    """What sessions that share history need in common, so that each piece of it becomes a span once."""
    return Recent(_SPAN_IDS_REMEMBERED)


class ClaudeCodeSession:
    def __init__(
        self,
        session_id: str,
        out: Output,
        options: Options,
        family: Recent[bytes, str] | None = None,
        fallback_ns: int = 0,
    ) -> None:
        """`fallback_ns` is where work is put that has no time at all."""
        self._scope = scope = Scope(session_id, out, options, new_family() if family is None else family)
        self._router = router = Router(scope, fallback_ns, self._before_round)
        self._agents = router.agents
        self._rounds = router.rounds
        self._side_calls = router.side_calls
        self.feed = router.feed
        self._hook_spans = HookSpans(scope, self._rounds, self._agents)
        self._hook_rows = HookRows()
        self._unconfirmed: deque[HookEvent] = deque(maxlen=10_000)
        self._hooks_only = False

    @property
    def clock_ns(self) -> int:
        """The latest time on a row."""
        return self._router.clock_ns

    def feed_hook(self, event: HookEvent) -> None:
        if event.time_ns:
            self._scope.hooks.note(event)
        payload = event.payload
        if payload.agent_id and payload.agent_type:
            meta = self._agents.get(payload.agent_id).meta
            meta.agent_type = meta.agent_type or payload.agent_type
        if event.run is not None:
            self._scope.location = event.location
            self._hook_spans.add(event, event.run)
        if blocks_prompt(event):
            self._unconfirmed = deque((e for e in self._unconfirmed if e.payload != payload), self._unconfirmed.maxlen)
        elif self._hooks_only:
            self._play(event)
        else:
            self._unconfirmed.append(event)

    def declare_agent(self, agent_id: str, meta: AgentMeta | None) -> None:
        """The agent has a file of its own, and perhaps a sidecar. May be said again when the sidecar appears."""
        self._agents.declare(agent_id, meta)

    def do_without_transcript(self) -> None:
        self._hooks_only = True
        while self._unconfirmed:
            self._play(self._unconfirmed.popleft())

    def start_midway(self) -> None:
        """Rows before the first one fed were skipped, so rounds cannot be numbered."""
        self._rounds.turn = None

    @property
    def deadline_ns(self) -> int | None:
        """When `advance` will next have something to finish, or None if nothing is open."""
        rounds = self._rounds
        deadlines = [agent.thread.deadline_ns for agent in self._agents]
        if rounds.open or not rounds.thread.idle:
            deadlines.append(rounds.deadline_ns)
        if rounds.warmup is not None:
            deadlines.append(rounds.warmup_end_ns + HOUR)
        if not self._side_calls.idle:
            deadlines.append(self.clock_ns + HOUR)
        if (hook_spans := self._hook_spans.deadline_ns) is not None:
            deadlines.append(hook_spans)
        if tail := self._tail():
            deadlines.append(tail[-1].time_ns + HOUR)
        if deadlines and self._exited_ns:
            deadlines.append(self._exited_ns + TRANSCRIPT_LAG)
        return min(deadlines, default=None)

    def advance(self, now_ns: int) -> list[str]:
        """Finish what cannot go on any more at `now_ns`. Returns a description of each round that is held back."""
        self._hook_spans.location(now_ns)
        deadline = self.deadline_ns
        if deadline is not None and now_ns >= deadline:
            if self._exited_ns and now_ns >= self._exited_ns + TRANSCRIPT_LAG:
                self.close()
            else:
                self._expire(now_ns)
        if self.deadline_ns is None:
            return []
        run = self._rounds.open
        what = f"round {self._rounds.turn or ''}".strip() if run else "background work"
        return [describe_open(what, self._scope.session_id, run.start_ns if run else self.clock_ns or now_ns)]

    def close(self) -> None:
        self._play_tail()
        self._hook_spans.location(0)
        for agent in self._agents:
            self._router.finish_agent(agent)
        self._side_calls.flush()
        self._rounds.finish()
        self._hook_spans.location(_NEVER)
        self._rounds.finish_warmup()

    def open_traces(self) -> dict[str, bytes]:
        """The trace id of the open round by its prompt id, and of each running subagent by its id."""
        runs = {agent.id: agent.run for agent in self._agents} | {self._rounds.prompt_id: self._rounds.open}
        return {key: run.trace for key, run in runs.items() if run and run.trace}

    def save(self) -> dict[str, Any] | None:
        """What a new `ClaudeCodeSession` needs to go on from here, or None while work is open. Holds no text of the user's."""
        if self.deadline_ns is not None or self._rounds.opener is not None:
            return None
        return self._rounds.save() | self._agents.save() | {"clock_ns": self.clock_ns}

    def restore(self, saved: dict[str, Any]) -> None:
        self._rounds.restore(saved)
        self._agents.restore(saved)
        self._router.clock_ns = saved["clock_ns"]

    @property
    def _exited_ns(self) -> int:
        exited_ns = self._scope.hooks.exited_ns
        return exited_ns if exited_ns + TRANSCRIPT_LAG >= self.clock_ns else 0

    def _before_round(self, time_ns: int) -> None:
        if self._hook_spans.waiting:
            self._hook_spans.location(time_ns)
        while self._unconfirmed and self._unconfirmed[0].time_ns < time_ns:
            self._unconfirmed.popleft()

    def _expire(self, now_ns: int) -> None:
        tail = self._tail()
        if tail and now_ns >= tail[-1].time_ns + HOUR:
            self._play_tail()
        for agent in self._agents:
            if now_ns >= agent.thread.deadline_ns:
                self._router.finish_agent(agent)
        self._side_calls.flush(before_ns=now_ns - HOUR + 1)
        rounds = self._rounds
        # The main agent is silent for as long as it waits for a subagent.
        if now_ns >= rounds.deadline_ns and not (rounds.thread.calls and self._agents and not rounds.may_be_over):
            rounds.finish()
        if now_ns >= rounds.warmup_end_ns + HOUR:
            self._router.finish_warmup()

    def _tail(self) -> list[HookEvent]:
        """The hook events that tell of work beyond the end of the transcript."""
        if not self._unconfirmed or self._unconfirmed[-1].time_ns <= self.clock_ns:
            return []
        rounds = self._rounds
        tail: list[HookEvent] = []
        for event in self._unconfirmed:
            payload = event.payload
            if event.time_ns <= self.clock_ns or (payload.prompt_id in rounds.denied):
                continue
            if payload.hook_event_name == "UserPromptSubmit":
                is_news = (
                    payload.prompt_id not in rounds.by_prompt
                    if payload.prompt_id
                    else event.time_ns > self.clock_ns + SECOND
                )
            else:
                is_news = bool(payload.tool_use_id and (rounds.open or payload.agent_id))
            if is_news or (
                tail and payload.hook_event_name in ("Stop", "StopFailure", "Interrupt", "PreToolUse", "PostToolUse")
            ):
                tail.append(event)
        return tail

    def _play_tail(self) -> None:
        tail = self._tail()
        self._unconfirmed.clear()
        self._hook_rows.prompt_id = self._rounds.prompt_id or None
        self._hook_rows.in_round = bool(self._rounds.current)
        self._hook_rows.know_agents(agent.id for agent in self._agents)
        for event in tail:
            self._play(event)

    def _play(self, event: HookEvent) -> None:
        if event.payload.prompt_id not in self._rounds.denied:
            self._scope.is_playing_hooks = True
            for row in self._hook_rows.rows(event):
                self.feed(row, event.location)
            self._scope.is_playing_hooks = False
