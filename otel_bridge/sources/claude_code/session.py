"""One Claude Code session: sends each row and hook event where it belongs, and decides when waiting is over."""

from collections import deque
from typing import Any

from otel_bridge.model.findings import Place
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Link
from otel_bridge.model.times import HOUR, SECOND, parse_time, to_datetime
from otel_bridge.sources.assembler import Options, Output
from otel_bridge.sources.claude_code.agents import Agent, Agents
from otel_bridge.sources.claude_code.hook_events import HookEvent
from otel_bridge.sources.claude_code.hook_rows import STOPPED, UNLOGGED_PROMPT, HookRows
from otel_bridge.sources.claude_code.hook_spans import HookSpans, blocks_prompt
from otel_bridge.sources.claude_code.prompts import NOTIFICATION, Input, Role, classify, notifications, typed_text
from otel_bridge.sources.claude_code.rounds import GRACE, Opener, Rounds, project_attributes
from otel_bridge.sources.claude_code.rows import (
    IGNORED_TYPES,
    READ_TYPES,
    ROW_DECODER,
    AgentMeta,
    Message,
    Row,
    load_text,
)
from otel_bridge.sources.claude_code.runs import Run
from otel_bridge.sources.claude_code.scope import Scope
from otel_bridge.sources.claude_code.side_calls import SideCalls
from otel_bridge.sources.claude_code.thread import Thread
from otel_bridge.sources.lenient_json import REJECTED

SIDE_CALLS = "model-calls"  # the agent id on rows of the record of side requests
_COMPACTOR = "acompact"  # how the ids of the agents that compact for 2.1.0 to 2.1.49 begin
_NEVER = 2**63
_SPAN_IDS_REMEMBERED = 50_000  # about a 300 MB transcript; beyond that, repeats are caught on their way out


def new_family() -> Recent[bytes, str]:
    """What sessions that share history need in common, so that each piece of it becomes a span once."""
    return Recent(_SPAN_IDS_REMEMBERED)


class Session:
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
        self._agents = Agents(scope, lambda: self._rounds.current)
        self._rounds: Rounds = Rounds(scope, self._agents)
        self._side_calls = SideCalls(scope, lambda time_ns: self._rounds.current or self._rounds.warmup_at(time_ns))
        self._hook_spans = HookSpans(scope, self._rounds, self._agents)
        self._hook_rows = HookRows()
        self._unconfirmed: deque[HookEvent] = deque(maxlen=10_000)
        self._fallback_ns = fallback_ns
        self._hooks_only = False
        self.clock_ns = 0  # the latest time on a row

    def feed(self, row: Row, place: Place, agent_id: str | None = None) -> None:
        """Take a transcript row. `agent_id` is that of the file, for rows that do not name their agent."""
        kind = row.type
        if kind not in READ_TYPES:
            if kind not in IGNORED_TYPES:
                self._scope.out.skipped[kind or "(no type)"] += 1
            return
        agent_id = row.agent_id or agent_id
        agent = self._agents.get(agent_id) if agent_id else self._agents.inline(row) if row.is_sidechain else None
        if kind == "attachment" and (
            row.attachment is None or row.attachment.type not in ("queued_command", "model_call")
        ):
            return
        self._scope.place = place
        if kind == "progress":
            self._progress(row, place)
        elif kind == "cost-state":
            self._rounds.process_exited()
        elif agent_id != SIDE_CALLS or kind == "attachment":
            self._route(row, kind, agent, self._time_of(row, kind))

    def feed_hook(self, event: HookEvent) -> None:
        if event.time_ns:
            self._scope.hooks.note(event)
        payload = event.payload
        if payload.agent_id and payload.agent_type:
            meta = self._agents.get(payload.agent_id).meta
            meta.agent_type = meta.agent_type or payload.agent_type
        if event.run is not None:
            self._scope.place = event.place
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
            deadlines.append(self._exited_ns + GRACE)
        return min(deadlines, default=None)

    def advance(self, now_ns: int) -> list[str]:
        """Finish what cannot go on any more at `now_ns`. Returns a description of each round that is held back."""
        self._hook_spans.place(now_ns)
        deadline = self.deadline_ns
        if deadline is not None and now_ns >= deadline:
            if self._exited_ns and now_ns >= self._exited_ns + GRACE:
                self.close()
            else:
                self._expire(now_ns)
        if self.deadline_ns is None:
            return []
        run = self._rounds.open
        since = to_datetime(run.start_ns if run else self.clock_ns or now_ns).strftime("%Y-%m-%d %H:%M:%S UTC")
        what = f"round {self._rounds.turn or ''}".strip() if run else "background work"
        return [f"{what} of session {self._scope.session_id}, open since {since}"]

    def close(self) -> None:
        self._play_tail()
        self._hook_spans.place(0)
        for agent in self._agents:
            self._finish_agent(agent)
        self._side_calls.flush()
        self._rounds.finish()
        self._hook_spans.place(_NEVER)
        self._rounds.finish_warmup()

    def open_traces(self) -> dict[str, bytes]:
        """The trace id of the open round by its prompt id, and of each running subagent by its id."""
        runs = {agent.id: agent.run for agent in self._agents} | {self._rounds.prompt_id: self._rounds.open}
        return {key: run.trace for key, run in runs.items() if run and run.trace}

    def save(self) -> dict[str, Any] | None:
        """What a new `Session` needs to go on from here, or None while work is open. Holds no text of the user's."""
        if self.deadline_ns is not None or self._rounds.opener is not None:
            return None
        return self._rounds.save() | self._agents.save() | {"clock_ns": self.clock_ns}

    def restore(self, saved: dict[str, Any]) -> None:
        self._rounds.restore(saved)
        self._agents.restore(saved)
        self.clock_ns = saved["clock_ns"]

    @property
    def _exited_ns(self) -> int:
        exited_ns = self._scope.hooks.exited_ns
        return exited_ns if exited_ns + GRACE >= self.clock_ns else 0

    def _time_of(self, row: Row, kind: str) -> int:
        time_ns = parse_time(row.timestamp, self._scope.options.zone)
        if time_ns is None:
            self._scope.untimed |= kind in ("user", "assistant")
            return self.clock_ns or self._fallback_ns
        if time_ns > self.clock_ns:
            self.clock_ns = time_ns
        return time_ns

    def _route(self, row: Row, kind: str, agent: Agent | None, time_ns: int) -> None:
        thread = self._rounds.thread if agent is None else agent.thread
        message = row.message
        if kind == "assistant":
            if message is not None:
                if agent is not None:
                    self._before_agent_work(agent, row, time_ns)
                thread.assistant(row, message, time_ns)
        elif kind == "user":
            if message is not None:
                self._user(row, message, agent, thread, time_ns)
        elif kind == "api-request":
            thread.request(row, time_ns)
            if agent is None:
                self._rounds.may_be_over = False
        elif kind == "system":
            self._system(row, agent, thread, time_ns)
        elif kind == "call-started":
            for each in (thread, *(agent.thread for agent in self._agents)):
                each.approve(row.tool_use_id or "", time_ns)
        elif kind == "queue-operation":
            if self._agents:
                self._notified(load_text(row.content), time_ns)
        elif row.attachment is not None:
            if row.attachment.type == "model_call":
                self._side_calls.model_call(row, row.attachment, time_ns)
            else:
                self._mid_round(load_text(row.attachment.prompt), agent, time_ns)

    def _user(self, row: Row, message: Message, agent: Agent | None, thread: Thread, time_ns: int) -> None:
        if isinstance(message.content, list):
            texts, has_result = [], False
            for block in message.content:
                if block.type == "tool_result":
                    has_result = True
                    thread.result(row, block, time_ns)
                elif block.text:
                    texts.append(block.text)
            if has_result and not texts:
                return
            text = typed_text(texts)
        else:
            text, has_result = message.content or "", False
        said = Input(Role.PROMPT, "", "unknown") if row.subtype == UNLOGGED_PROMPT else classify(row, text)
        if said.role is Role.INTERRUPT:
            if agent.running if agent else self._rounds.open:
                thread.interrupt(time_ns)
        elif has_result:
            if said.role is Role.PROMPT and not text.startswith("<"):
                self._mid_round(text, agent, time_ns)
        elif agent is not None:
            self._agent_input(agent, row, said, text, time_ns)
        else:
            self._main_input(Opener(row, said, time_ns, self._notified(text, time_ns)))

    def _main_input(self, opener: Opener) -> None:
        rounds, role, time_ns = self._rounds, opener.input.role, opener.time_ns
        if role is Role.PROMPT:
            untimed = self._scope.untimed and parse_time(opener.row.timestamp) is None
            self._before_round(time_ns)
            if rounds.begin(opener):
                self._scope.untimed = untimed
                self._finish_warmup()
        elif role is Role.OPENER and (rounds.open is None or rounds.thread.settled):
            if opener.input.trigger != "system":
                rounds.finish()
            rounds.opener = opener
        elif role is Role.STOP_FEEDBACK and rounds.open:
            rounds.stop_blocked()

    def _before_round(self, time_ns: int) -> None:
        for agent in self._agents:
            is_helper = agent.run is not None and agent.run.kind is not Kind.AGENT
            if time_ns >= agent.thread.last_ns + agent.thread.patience_ns or (is_helper and agent.thread.settled):
                self._finish_agent(agent)
        self._side_calls.flush(before_ns=time_ns)
        if self._hook_spans.waiting:
            self._hook_spans.place(time_ns)
        while self._unconfirmed and self._unconfirmed[0].time_ns < time_ns:
            self._unconfirmed.popleft()

    def _agent_input(self, agent: Agent, row: Row, said: Input, text: str, time_ns: int) -> None:
        self._notified(text, time_ns)
        if agent.run is None and (text == "Warmup" or agent.id.startswith(_COMPACTOR)):
            self._start_helper(agent, row, time_ns)
        elif agent.run is None or (not agent.running and said.role in (Role.PROMPT, Role.OPENER)):
            self._agents.open_run(agent, row, time_ns, text)
        elif agent.running and said.role is not Role.CONTEXT:
            agent.thread.touch(time_ns)
            agent.thread.awaits_reply = True

    def _before_agent_work(self, agent: Agent, row: Row, time_ns: int) -> None:
        if agent.run is None and row.parent_uuid is None and row.uuid and agent.next_claim is None and agent.has_file:
            if agent.meta.agent_type is None:
                self._start_helper(agent, row, time_ns)  # 2.0 leaves out the prompt of some warm-up requests
        elif agent.run is not None:
            self._agents.activate(agent)

    def _start_helper(self, agent: Agent, row: Row, time_ns: int) -> None:
        """Agents that no call started get no span of their own, only their model calls do."""
        if agent.id.startswith(_COMPACTOR):
            agent.run = Run(self._scope, Kind.COMPACTION, b"", time_ns, closed=True)
            agent.thread.divert = self._side_calls.add_summary
            if current := self._rounds.current:
                agent.run.trace_id, agent.run.span_id = current.trace_id, current.span_id
            else:
                agent.run = self._rounds.warmup_at(time_ns)
        else:
            agent.run = self._rounds.warmup_at(time_ns)
            agent.run.attributes.update(project_attributes(row.cwd, row.git_branch))
        agent.thread.start_turn(time_ns)
        agent.thread.start_is_known = row.type == "user"
        self._agents.activate(agent)

    def _finish_agent(self, agent: Agent) -> None:
        self._agents.finish(agent)
        if agent.run is not None and agent.run is self._rounds.warmup:
            self._rounds.extend_warmup(agent.thread.last_ns)

    def _finish_warmup(self) -> None:
        warmup = self._rounds.warmup
        if warmup is not None and not any(agent.run is warmup for agent in self._agents):
            self._rounds.finish_warmup()

    def _mid_round(self, text: str, agent: Agent | None, time_ns: int) -> None:
        links = self._notified(text, time_ns)
        run = agent.run if agent else self._rounds.open
        if run is not None and not run.closed:
            run.links += links
            is_notice = text.startswith(NOTIFICATION)
            run.add_prompt(text, max(time_ns, run.start_ns), "notification" if is_notice else "queued")

    def _notified(self, text: str, time_ns: int) -> list[Link]:
        if not text.startswith(NOTIFICATION):
            return []
        return [link for each in notifications(text) if (link := self._agents.notified(each, time_ns))]

    def _system(self, row: Row, agent: Agent | None, thread: Thread, time_ns: int) -> None:
        if row.subtype == "api_error":
            thread.request_failed(row, time_ns)
        elif row.subtype == "compact_boundary":
            self._compaction(row, agent, thread, time_ns)
        elif agent is not None:
            return
        elif row.subtype == "stop_hook_summary":
            self._rounds.stop_hooks_ran(row, time_ns)
        elif row.subtype == "turn_duration":
            self._rounds.turn_ended(time_ns)
        elif row.subtype == STOPPED and not self._scope.hooks.stopped_ns:
            self._rounds.may_be_over = True

    def _compaction(self, row: Row, agent: Agent | None, thread: Thread, time_ns: int) -> None:
        for each in self._agents:
            if each.id.startswith(_COMPACTOR) and each is not agent:
                self._agents.finish(each)
        manual = row.compact_metadata is not None and row.compact_metadata.trigger == "manual"
        if agent is None and manual:
            self._rounds.finish()
        run = agent.run if agent else None if thread.settled else self._rounds.open
        self._side_calls.compaction(row, time_ns, run, self._rounds.current)
        if run is not None:
            thread.touch(time_ns)
        thread.compacted = True

    def _progress(self, row: Row, place: Place) -> None:
        progress = row.data
        if progress is None or progress.type != "agent_progress" or not (progress.agent_id or row.parent_tool_use_id):
            return
        agent = self._agents.claim(progress.agent_id or row.parent_tool_use_id or "", row.parent_tool_use_id or "")
        if agent.has_file:
            return  # which has the same rows, and more
        try:
            copy = ROW_DECODER.decode(progress.message)
        except REJECTED:
            self._scope.out.skipped["agent_progress"] += 1
            return
        if copy.type in ("user", "assistant"):
            copy.timestamp, copy.agent_id = copy.timestamp or row.timestamp, agent.id
            self.feed(copy, place)

    def _expire(self, now_ns: int) -> None:
        tail = self._tail()
        if tail and now_ns >= tail[-1].time_ns + HOUR:
            self._play_tail()
        for agent in self._agents:
            if now_ns >= agent.thread.deadline_ns:
                self._finish_agent(agent)
        self._side_calls.flush(before_ns=now_ns - HOUR + 1)
        rounds = self._rounds
        # The main agent is silent for as long as it waits for a subagent.
        if now_ns >= rounds.deadline_ns and not (rounds.thread.calls and self._agents and not rounds.may_be_over):
            rounds.finish()
        if now_ns >= rounds.warmup_end_ns + HOUR:
            self._finish_warmup()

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
        self._hook_rows.prompt_id, self._hook_rows.in_round = self._rounds.prompt_id or None, bool(self._rounds.current)
        self._hook_rows.know_agents(agent.id for agent in self._agents)
        for event in tail:
            self._play(event)

    def _play(self, event: HookEvent) -> None:
        if event.payload.prompt_id not in self._rounds.denied:
            self._scope.is_playing_hooks = True
            for row in self._hook_rows.rows(event):
                self.feed(row, event.place)
            self._scope.is_playing_hooks = False
