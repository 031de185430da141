"""This module takes the rows and hook events of one Claude Code session, and decides when waiting is over."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.turns import IDLE_TIMEOUT, describe_open
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.call_keys import find_hook_id
from otel_bridge.sources.claude_code.assembly.costs.statements import FamilyStatements
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent
from otel_bridge.sources.claude_code.assembly.hook_rows import HookRows
from otel_bridge.sources.claude_code.assembly.hook_spans import HookSpans
from otel_bridge.sources.claude_code.assembly.launches import TeammateSpawn
from otel_bridge.sources.claude_code.assembly.plans import PlanHandover
from otel_bridge.sources.claude_code.assembly.rounds import TRANSCRIPT_LAG
from otel_bridge.sources.claude_code.assembly.routing import RowRouter
from otel_bridge.sources.claude_code.assembly.rows import AgentMeta
from otel_bridge.sources.claude_code.assembly.scope import SessionScope

# Hook events hold whole tool results, and are kept until the next prompt. Real rounds reach 468 spans.
_MOST_UNCONFIRMED = 10_000
_EVENTS_OF_A_ROUND = ("Stop", "StopFailure", "Interrupt", "PreToolUse", "PostToolUse")


class ClaudeCodeSession:
    """This is the assembler of one session. `feed(row, location, agent_id)` takes its transcript rows.

    Sessions that share history, such as a fork and its original, share `owners`, which `new_owners` makes, and
    `statements`, which begins empty. `fallback_ns` is the time given to work where no row has one.
    """

    def __init__(
        self,
        session_id: str,
        out: Output,
        options: Options,
        owners: Recent[bytes, str] | None = None,
        fallback_ns: int = 0,
        statements: FamilyStatements | None = None,
    ) -> None:
        self._scope = SessionScope(session_id, out, options, owners, statements)
        self._router = RowRouter(self._scope, fallback_ns, self._before_round)
        self._subagents = self._router.subagents
        self._rounds = self._router.rounds
        self._side_calls = self._router.side_calls
        self._hook_spans = HookSpans(self._scope, self._rounds, self._subagents)
        self._hook_rows = HookRows()
        # These events stand in for rows if the transcript turns out to end before them.
        self._unconfirmed: deque[HookEvent] = deque(maxlen=_MOST_UNCONFIRMED)
        self._has_transcript = True
        self.feed = self._router.feed  # A method that only passed each row on would cost a call for every row.

    @property
    def clock_ns(self) -> int:
        """Return the latest time on a row."""
        return self._router.clock_ns

    @property
    def has_had_round(self) -> bool:
        return self._rounds.current is not None

    def feed_hook(self, event: HookEvent) -> None:
        """Take a hook event. It must come before the rows whose times it is to sharpen."""
        event = self._scope.hook_call_ids.numbered(event)
        payload = event.payload
        if event.time_ns:
            self._scope.hooks.add(event)
        if payload.hook_event_name == "SessionEnd" and payload.reason == "clear":
            self._scope.plans.cleared_ns = event.time_ns
        if payload.agent_id and payload.agent_type:
            meta = self._subagents.get(payload.agent_id).meta
            meta.agent_type = meta.agent_type or payload.agent_type
        if event.run is not None:
            self._scope.location = event.location
            self._hook_spans.add(event, event.run)
            self._router.recorded_hooks.twins.add(event, event.run)
        if event.blocks_prompt:
            # Other hooks have logged the same prompt, and it must not open a round.
            others = [other for other in self._unconfirmed if other.payload != payload]
            self._unconfirmed = deque(others, maxlen=_MOST_UNCONFIRMED)
        elif self._has_transcript:
            self._unconfirmed.append(event)
        else:
            self._play(event)

    def declare_agent(self, agent_id: str, meta: AgentMeta | None, workflow_id: str = "") -> None:
        """Note that a subagent has a file of its own. This may be said again when its sidecar appears."""
        self._subagents.declare(agent_id, meta, workflow_id)

    @property
    def spawns(self) -> list[TeammateSpawn]:
        """Return the calls by which this session has spawned teammates."""
        return self._subagents.launches.spawns

    def work_for(self, spawn: TeammateSpawn | None) -> None:
        """Note that this session is the teammate that another session's call spawned."""
        # The lead's trace id may then come from its environment, which a teammate's process does not know.
        if not self._scope.options.inherit_traceparent:
            self._rounds.spawn = spawn

    def declare_plan_handovers(self, handovers: Sequence[PlanHandover]) -> None:
        """Note the plans with which other sessions begin, since one of them may have been accepted in this one."""
        self._scope.plans.handovers = handovers

    def do_without_transcript(self) -> None:
        """Make spans from the hook events alone, those so far and those to come."""
        self._has_transcript = False
        while self._unconfirmed:
            self._play(self._unconfirmed.popleft())

    def use_transcript(self) -> None:
        """Undo `do_without_transcript`. Only rows that are later than the events so far may follow."""
        self._has_transcript = True

    def rounds_from_hooks(self) -> list[str] | None:
        """Return the prompt ids of the rounds so far, or None unless each was made from hooks and has one."""
        prompt_ids = self._rounds.keys.prompt_ids_from_hooks
        return prompt_ids if len(prompt_ids) == self._scope.builder.turn else None

    def note_rounds_from_hooks(self, prompt_ids: list[str]) -> None:
        """Note that these rounds have gone out from hooks alone, so that their rows go into the same traces."""
        self._rounds.keys.note_sent(prompt_ids)

    def start_midway(self, first_cwd: str | None = None, first_branch: str | None = None) -> None:
        """Note that earlier rows were skipped, so that rounds cannot be numbered, and where the session began."""
        self._scope.builder.projects.attributes(first_cwd, first_branch)
        self._scope.builder.turn = None
        self._router.costs.start_midway()

    @property
    def deadline_ns(self) -> int | None:
        """Return when `advance` will next have something to finish, or None if nothing is open."""
        rounds = self._rounds
        deadlines = [agent.conversation.deadline_ns for agent in self._subagents.active()]
        if rounds.open or not rounds.conversation.is_idle:
            deadlines.append(rounds.deadline_ns)
        if rounds.warmup is not None:
            deadlines.append(rounds.warmup_end_ns + IDLE_TIMEOUT)
        if not self._side_calls.is_idle:
            deadlines.append(self.clock_ns + IDLE_TIMEOUT)
        hooks_deadline_ns = self._hook_spans.pending.deadline_ns
        if hooks_deadline_ns is not None:
            deadlines.append(hooks_deadline_ns)
        if events := self._events_beyond_transcript():
            deadlines.append(events[-1].time_ns + IDLE_TIMEOUT)
        if deadlines and self._exited_ns:
            deadlines.append(self._exited_ns + TRANSCRIPT_LAG)
        return min(deadlines, default=None)

    def advance(self, now_ns: int) -> list[str]:
        """Finish what cannot go on any more at `now_ns`. Return a description of the work that is held back."""
        self._find_hook_ids()
        self._hook_spans.pending.place(now_ns)
        deadline_ns = self.deadline_ns
        if deadline_ns is not None and now_ns >= deadline_ns:
            if self._exited_ns and now_ns >= self._exited_ns + TRANSCRIPT_LAG:
                self.close()
            else:
                self._finish_timed_out(now_ns)
        if self.deadline_ns is None:
            self._router.settle_costs()
            return []
        return [self._describe_open_work(now_ns)]

    def close(self) -> None:
        """Finish everything, because no more input will come."""
        self._find_hook_ids()
        self._play_events_beyond_transcript()
        self._hook_spans.pending.place_known()
        for agent in self._subagents.active():
            self._router.finish_subagent(agent)
        self._side_calls.flush()
        self._rounds.finish()
        self._hook_spans.pending.place_all()
        self._rounds.finish_warmup()
        self._router.settle_costs()

    def open_traces(self) -> dict[str, bytes]:
        """Return the trace id of the open round by its prompt id, and that of each running subagent by its id."""
        runs = {agent.id: agent.run for agent in self._subagents.active()}
        runs[self._rounds.prompt_id] = self._rounds.open
        return {key: run.known_trace_id for key, run in runs.items() if run and run.known_trace_id}

    def save(self) -> dict[str, Any] | None:
        """Return what a new session needs to go on from here, or None while work is open. It holds no user's text."""
        if self.deadline_ns is not None or self._rounds.possible_prompt is not None or self._router.costs.is_pending:
            return None
        saved = self._rounds.save() | self._subagents.save() | self._scope.repeated_ids.save()
        return saved | self._rounds.keys.save() | self._router.costs.save() | {"clock_ns": self.clock_ns}

    def restore(self, saved: dict[str, Any]) -> None:
        """Go on from what `save` returned, in this version or an earlier one."""
        self._rounds.restore(saved)
        self._subagents.restore(saved)
        self._scope.repeated_ids.restore(saved)
        self._router.costs.restore(saved)
        self._rounds.keys.restore(saved)
        self._router.clock_ns = saved["clock_ns"]

    @property
    def _exited_ns(self) -> int:
        """Return when the process exited, or 0 if it has not or later rows show that the session went on."""
        exited_ns = self._scope.hooks.exited_ns
        return exited_ns if exited_ns + TRANSCRIPT_LAG >= self.clock_ns else 0

    def _describe_open_work(self, now_ns: int) -> str:
        session_id = self._scope.session_id
        run = self._rounds.open
        if run is None:
            return describe_open("background work", session_id, self.clock_ns or now_ns)
        turn = self._scope.builder.turn
        return describe_open(f"round {turn}" if turn else "round", session_id, run.start_ns)

    def _find_hook_ids(self) -> None:
        """Tie the calls that are still open to their hook events. The others were tied as they ended."""
        conversations = [agent.conversation for agent in self._subagents.active()]
        for conversation in (self._rounds.conversation, *conversations):
            for call in conversation.calls.values():
                find_hook_id(self._scope, call, None)

    def _before_round(self, time_ns: int) -> None:
        """Settle the hook events before a prompt, since the transcript has now caught up with them."""
        self._hook_spans.pending.place(time_ns)
        while self._unconfirmed and self._unconfirmed[0].time_ns < time_ns:
            self._unconfirmed.popleft()

    def _finish_timed_out(self, now_ns: int) -> None:
        events = self._events_beyond_transcript()
        if events and now_ns >= events[-1].time_ns + IDLE_TIMEOUT:
            self._play_events_beyond_transcript()
        for agent in self._subagents.active():
            if now_ns >= agent.conversation.deadline_ns:
                self._router.finish_subagent(agent)
        self._side_calls.flush(until_ns=now_ns - IDLE_TIMEOUT)
        rounds = self._rounds
        # The main agent is silent for as long as it waits for a subagent.
        waits_for_subagent = rounds.conversation.calls and self._subagents.active() and not rounds.may_be_over
        if now_ns >= rounds.deadline_ns and not waits_for_subagent:
            rounds.finish()
        if now_ns >= rounds.warmup_end_ns + IDLE_TIMEOUT:
            self._router.finish_warmup()

    def _events_beyond_transcript(self) -> list[HookEvent]:
        """Return the hook events that tell of work after the last row, as when the CLI was killed before writing."""
        if not self._unconfirmed or self._unconfirmed[-1].time_ns <= self.clock_ns:
            return []
        events: list[HookEvent] = []
        for event in self._unconfirmed:
            if event.time_ns <= self.clock_ns or event.payload.prompt_id in self._rounds.blocked_prompt_ids:
                continue
            continues_new_work = events and event.payload.hook_event_name in _EVENTS_OF_A_ROUND
            if continues_new_work or self._is_new_work(event):
                events.append(event)
        return events

    def _is_new_work(self, event: HookEvent) -> bool:
        """Say whether an event after the last row is a prompt or a tool call that the transcript lacks."""
        payload = event.payload
        if payload.hook_event_name != "UserPromptSubmit":
            return bool(payload.tool_use_id and (self._rounds.open or payload.agent_id))
        if payload.prompt_id:
            return payload.prompt_id not in self._rounds.by_prompt_id
        # Older versions name no prompt, and stamp its row just before the hook runs.
        return event.time_ns > self.clock_ns + SECOND

    def _play_events_beyond_transcript(self) -> None:
        events = self._events_beyond_transcript()
        self._unconfirmed.clear()
        agent_ids = [agent.id for agent in self._subagents.active()]
        self._hook_rows.continue_from(self._rounds.prompt_id, agent_ids, in_round=self._rounds.current is not None)
        for event in events:
            self._play(event)

    def _play(self, event: HookEvent) -> None:
        """Feed the rows that stand for a hook event."""
        if event.payload.prompt_id in self._rounds.blocked_prompt_ids:
            return
        builder = self._scope.builder
        keeps_summaries = builder.keeps_summaries
        self._scope.is_playing_hooks = True
        builder.has_whole_results = False  # The journal keeps them only at the level `full`.
        if not self._scope.options.events_have_text:
            builder.keeps_summaries = False
        for row in self._hook_rows.rows(event):
            self.feed(row, event.location)
        self._scope.is_playing_hooks = False
        builder.has_whole_results = True
        if not self._scope.options.events_have_text:
            builder.keeps_summaries = keeps_summaries
