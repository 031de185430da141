"""Sends each transcript row to the round, subagent or side call that it belongs to."""

from collections.abc import Callable

from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.assembly.turns import project_attributes
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind, Link
from otel_bridge.model.times import parse_time
from otel_bridge.sources.claude_code.assembly.agents import Agent, Agents
from otel_bridge.sources.claude_code.assembly.hook_rows import STOPPED, UNLOGGED_PROMPT
from otel_bridge.sources.claude_code.assembly.prompts import (
    NOTIFICATION,
    Input,
    Role,
    classify,
    notifications,
    typed_text,
)
from otel_bridge.sources.claude_code.assembly.rounds import Opener, Rounds
from otel_bridge.sources.claude_code.assembly.row_checks import RowChecks
from otel_bridge.sources.claude_code.assembly.rows import (
    IGNORED_TYPES,
    READ_ATTACHMENTS,
    READ_TYPES,
    ROW_DECODER,
    Message,
    TranscriptRow,
    load_text,
)
from otel_bridge.sources.claude_code.assembly.runs import Run
from otel_bridge.sources.claude_code.assembly.scope import Scope
from otel_bridge.sources.claude_code.assembly.side_calls import SideCalls
from otel_bridge.sources.claude_code.assembly.thread import Thread

SIDE_CALLS = "model-calls"  # the agent id on rows of the record of side requests
_COMPACTOR = "acompact"  # how the ids of the agents that compact for 2.1.0 to 2.1.49 begin
_SPECIAL = frozenset({"attachment", "progress", "cost-state"})


class Router:
    def __init__(self, scope: Scope, fallback_ns: int, on_prompt: Callable[[int], None]) -> None:
        """`on_prompt` is told the time of each prompt, just before its round opens."""
        self.agents = Agents(scope, lambda: self.rounds.current)
        self.rounds: Rounds = Rounds(scope, self.agents)
        self.side_calls = SideCalls(scope, lambda time_ns: self.rounds.current or self.rounds.warmup_at(time_ns))
        self.clock_ns = 0  # the latest time on a row
        self._scope = scope
        self._fallback_ns = fallback_ns
        self._on_prompt = on_prompt
        self._checks = RowChecks(scope) if scope.options.checks else None

    def feed(self, row: TranscriptRow, location: Location, agent_id: str | None = None) -> None:
        """Take a transcript row. `agent_id` is that of the file, for rows that do not name their agent."""
        kind = row.type
        scope = self._scope
        if kind not in READ_TYPES:
            if kind not in IGNORED_TYPES:
                scope.out.skipped[kind or "(no type)"] += 1
            return
        agent_id = row.agent_id or agent_id
        agent = self.agents.get(agent_id) if agent_id else self.agents.inline(row) if row.is_sidechain else None
        scope.location = location
        if (kind in _SPECIAL or agent_id == SIDE_CALLS or self._checks) and self._is_dealt_with(row, agent_id):
            return
        time_ns = row.time_ns or parse_time(row.timestamp, scope.options.zone)
        if time_ns is None:
            scope.untimed |= kind in ("user", "assistant")
            time_ns = self.clock_ns or self._fallback_ns
        elif time_ns > self.clock_ns:
            self.clock_ns = time_ns
        thread = self.rounds.thread if agent is None else agent.thread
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
                self.rounds.may_be_over = False
        elif kind == "system":
            self._system(row, agent, thread, time_ns)
        elif kind == "call-started":
            for each in (thread, *(agent.thread for agent in self.agents)):
                each.approve(row.tool_use_id or "", time_ns)
        elif kind == "queue-operation":
            if self.agents:
                self._notified(load_text(row.content), time_ns)
        elif row.attachment is not None:
            if row.attachment.type == "model_call":
                self.side_calls.model_call(row, row.attachment, time_ns)
            else:
                self._mid_round(load_text(row.attachment.prompt), agent, time_ns)

    def _is_dealt_with(self, row: TranscriptRow, agent_id: str | None) -> bool:
        """Takes the rows whose times must not move the clock."""
        if row.type == "attachment":
            return row.attachment is None or row.attachment.type not in READ_ATTACHMENTS
        if row.type == "progress":
            self._progress(row, self._scope.location)
        elif row.type == "cost-state":
            self.rounds.process_exited()
        elif agent_id != SIDE_CALLS:
            return self._checks is not None and self._checks.is_repeat(row, is_main=not (agent_id or row.is_sidechain))
        return True

    def _user(self, row: TranscriptRow, message: Message, agent: Agent | None, thread: Thread, time_ns: int) -> None:
        if isinstance(message.content, list):
            texts = []
            has_result = False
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
            text = message.content or ""
            has_result = False
        said = Input(Role.PROMPT, "", "unknown") if row.subtype == UNLOGGED_PROMPT else classify(row, text)
        if said.role is Role.INTERRUPT:
            if agent.running if agent else self.rounds.open:
                thread.interrupt(time_ns)
        elif has_result:
            if said.role is Role.PROMPT and not text.startswith("<"):
                self._mid_round(text, agent, time_ns)
        elif agent is not None:
            self._agent_input(agent, row, said, text, time_ns)
        else:
            self._main_input(Opener(row, said, time_ns, self._notified(text, time_ns)))

    def _main_input(self, opener: Opener) -> None:
        rounds = self.rounds
        role = opener.input.role
        time_ns = opener.time_ns
        if role is Role.PROMPT:
            untimed = self._scope.untimed and parse_time(opener.row.timestamp) is None
            self._before_round(time_ns)
            if rounds.begin(opener):
                self._scope.untimed = untimed
                self.finish_warmup()
        elif role is Role.OPENER and (rounds.open is None or rounds.thread.settled):
            if opener.input.trigger != "system":
                rounds.finish()
            rounds.opener = opener
        elif role is Role.STOP_FEEDBACK and rounds.open:
            rounds.stop_blocked()

    def _before_round(self, time_ns: int) -> None:
        for agent in self.agents:
            is_helper = agent.run is not None and agent.run.kind is not Kind.AGENT
            if time_ns >= agent.thread.last_ns + agent.thread.patience_ns or (is_helper and agent.thread.settled):
                self.finish_agent(agent)
        self.side_calls.flush(before_ns=time_ns)
        self._on_prompt(time_ns)

    def _agent_input(self, agent: Agent, row: TranscriptRow, said: Input, text: str, time_ns: int) -> None:
        self._notified(text, time_ns)
        if agent.run is None and (text == "Warmup" or agent.id.startswith(_COMPACTOR)):
            self._start_helper(agent, row, time_ns)
        elif agent.run is None or (not agent.running and said.role in (Role.PROMPT, Role.OPENER)):
            self.agents.open_run(agent, row, time_ns, text)
        elif agent.running and said.role is not Role.CONTEXT:
            agent.thread.touch(time_ns)
            agent.thread.awaits_reply = True

    def _before_agent_work(self, agent: Agent, row: TranscriptRow, time_ns: int) -> None:
        if agent.run is None and row.parent_uuid is None and row.uuid and agent.next_claim is None and agent.has_file:
            if agent.meta.agent_type is None:
                self._start_helper(agent, row, time_ns)  # 2.0 leaves out the prompt of some warm-up requests
        elif agent.run is not None:
            self.agents.activate(agent)

    def _start_helper(self, agent: Agent, row: TranscriptRow, time_ns: int) -> None:
        """Agents that no call started get no span of their own, only their model calls do."""
        if agent.id.startswith(_COMPACTOR):
            agent.run = Run(self._scope, Kind.COMPACTION, b"", time_ns, closed=True)
            agent.thread.divert = self.side_calls.add_summary
            if current := self.rounds.current:
                agent.run.trace_id = current.trace_id
                agent.run.span_id = current.span_id
            else:
                agent.run = self.rounds.warmup_at(time_ns)
        else:
            agent.run = self.rounds.warmup_at(time_ns)
            agent.run.attributes.update(project_attributes(row.cwd, row.git_branch))
        agent.thread.start_turn(time_ns)
        agent.thread.start_is_known = row.type == "user"
        self.agents.activate(agent)

    def finish_agent(self, agent: Agent) -> None:
        self.agents.finish(agent)
        if agent.run is not None and agent.run is self.rounds.warmup:
            self.rounds.extend_warmup(agent.thread.last_ns)

    def finish_warmup(self) -> None:
        warmup = self.rounds.warmup
        if warmup is not None and not any(agent.run is warmup for agent in self.agents):
            self.rounds.finish_warmup()

    def _mid_round(self, text: str, agent: Agent | None, time_ns: int) -> None:
        links = self._notified(text, time_ns)
        run = agent.run if agent else self.rounds.open
        if run is not None and not run.closed:
            run.links += links
            is_notice = text.startswith(NOTIFICATION)
            run.add_prompt(text, max(time_ns, run.start_ns), "notification" if is_notice else "queued")

    def _notified(self, text: str, time_ns: int) -> list[Link]:
        if not text.startswith(NOTIFICATION):
            return []
        return [link for each in notifications(text) if (link := self.agents.notified(each, time_ns))]

    def _system(self, row: TranscriptRow, agent: Agent | None, thread: Thread, time_ns: int) -> None:
        if row.subtype == "api_error":
            thread.request_failed(row, time_ns)
        elif row.subtype == "compact_boundary":
            self._compaction(row, agent, thread, time_ns)
        elif agent is not None:
            return
        elif row.subtype == "stop_hook_summary":
            self.rounds.stop_hooks_ran(row, time_ns)
        elif row.subtype == "turn_duration":
            self.rounds.turn_ended(time_ns)
        elif row.subtype == STOPPED and not self._scope.hooks.stopped_ns:
            self.rounds.may_be_over = True

    def _compaction(self, row: TranscriptRow, agent: Agent | None, thread: Thread, time_ns: int) -> None:
        for each in self.agents:
            if each.id.startswith(_COMPACTOR) and each is not agent:
                self.agents.finish(each)
        manual = row.compact_metadata is not None and row.compact_metadata.trigger == "manual"
        if agent is None and manual:
            self.rounds.finish()
        run = agent.run if agent else None if thread.settled else self.rounds.open
        self.side_calls.compaction(row, time_ns, run, self.rounds.current)
        if run is not None:
            thread.touch(time_ns)
        thread.compacted = True

    def _progress(self, row: TranscriptRow, location: Location) -> None:
        progress = row.data
        if progress is None or progress.type != "agent_progress" or not (progress.agent_id or row.parent_tool_use_id):
            return
        agent = self.agents.claim(progress.agent_id or row.parent_tool_use_id or "", row.parent_tool_use_id or "")
        if agent.has_file:
            return  # which has the same rows, and more
        try:
            copy = ROW_DECODER.decode(progress.message)
        except REJECTED:
            self._scope.out.skipped["agent_progress"] += 1
            return
        if copy.type in ("user", "assistant"):
            copy.timestamp = copy.timestamp or row.timestamp
            copy.agent_id = agent.id
            self.feed(copy, location)
