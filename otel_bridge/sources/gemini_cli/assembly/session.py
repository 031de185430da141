"""A `GeminiSession` assembles one session, for an import and for the worker alike."""

from collections.abc import Sequence

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.builder import SUCCESS, AgentRun
from otel_bridge.assembly.turns import IDLE_TIMEOUT, describe_open
from otel_bridge.model.findings import Location
from otel_bridge.sources.gemini_cli.assembly.conversation import Conversation
from otel_bridge.sources.gemini_cli.assembly.hook_events import HookEvent
from otel_bridge.sources.gemini_cli.assembly.hook_runs import HookRuns
from otel_bridge.sources.gemini_cli.assembly.messages import MessageReader
from otel_bridge.sources.gemini_cli.assembly.records import ChatRecord
from otel_bridge.sources.gemini_cli.assembly.rounds import Rounds
from otel_bridge.sources.gemini_cli.assembly.scope import SETTLE_TIME, SessionScope
from otel_bridge.sources.gemini_cli.assembly.subagents import Subagent, Subagents

_END_OF_TIME = 2**63


class GeminiSession:
    """Takes the records and the hook events of a session in the order of their times."""

    def __init__(self, session_id: str, out: Output, options: Options, directory: str = "") -> None:
        self.clock_ns = 0
        self._scope = SessionScope(session_id, out, options)
        self._scope.directory = directory
        self._hook_runs = HookRuns(self._scope)
        self._subagents = Subagents(self._scope, self._hook_runs)
        self._rounds = Rounds(self._scope, self._subagents, self._hook_runs)
        self._reader = MessageReader(self._scope, self._rounds)

    @property
    def deadline_ns(self) -> int | None:
        """Return when `advance` will next finish something, or None if no work is open."""
        if self._reader.deadline_ns is not None:
            return self._reader.deadline_ns
        deadlines = [self._rounds.deadline_ns(self.clock_ns), self._hook_runs.deadline_ns]
        if self._rounds.open is None:
            deadlines += map(_deadline_of, self._subagents.running.values())
            if self._hook_runs.has_runs_of_calls:
                deadlines.append(self.clock_ns + SETTLE_TIME)
        return min((each for each in deadlines if each is not None), default=None)

    @property
    def open_round(self) -> AgentRun | None:
        conversation = self._rounds.open
        return None if conversation is None or self._reader.deadline_ns is not None else conversation.run

    def feed(self, record: ChatRecord, time_ns: int, written_ns: int, location: Location, agent_id: str = "") -> None:
        """Take a record of the main file, or of a subagent's. A message can be written long after its own time."""
        if written_ns > self.clock_ns:
            self.clock_ns = written_ns
        if not agent_id:
            self._reader.feed(record, time_ns, location)
            return
        agent = self._subagents.feed(agent_id, record, time_ns, location)
        caller = self._rounds.open
        if agent is not None and caller is not None and agent.task and not agent.run.is_placed:
            self._subagents.place_early(agent, caller)

    def feed_hook(self, event: HookEvent) -> None:
        """Take a hook event. For `AfterAgent`, all records before it must have been fed."""
        self.clock_ns = max(self.clock_ns, event.time_ns)
        self._scope.directory = self._scope.directory or event.directory
        if event.name in ("BeforeAgent", "AfterAgent", "SessionEnd", "BeforeModel"):
            self._reader.release_prompt()
        self._scope.hooks.add(event)
        if event.hook is not None:
            self._hook_runs.add(event, event.hook)
        if event.name in ("AfterAgent", "SessionEnd"):
            self._rounds.note_stop(event.time_ns, is_answer=event.name == "AfterAgent")

    def advance(self, now_ns: int) -> Sequence[str]:
        """Finish what cannot go on any more at `now_ns`, and describe the work that still can."""
        if _is_due(self._reader.deadline_ns, now_ns):
            self._reader.release_prompt()
        if self._reader.deadline_ns is not None:
            return [self._describe("a round", self._reader.latest_ns)]

        if _is_due(self._rounds.deadline_ns(self.clock_ns), now_ns):
            self._rounds.finish()
        if _is_due(self._hook_runs.deadline_ns, now_ns):
            self._hook_runs.place_all(self._rounds.last_run)
        if conversation := self._rounds.open:
            return [self._describe("a round", conversation.run.start_ns)]

        if now_ns >= self.clock_ns + SETTLE_TIME:
            self._hook_runs.give_up_calls(self._rounds.last_run, _END_OF_TIME)
        for agent in list(self._subagents.running.values()):
            if now_ns >= _deadline_of(agent):
                self._subagents.finish_alone(agent)
        return [self._describe("a subagent", agent.run.start_ns) for agent in self._subagents.running.values()]

    def close(self, exited_ns: int | None = None) -> None:
        """Finish everything. `exited_ns` is when the CLI's process was seen to be gone."""
        self._reader.release_prompt()
        self._rounds.finish(exited_ns or 0)
        for agent in list(self._subagents.running.values()):
            self._subagents.finish_alone(agent)
        self._hook_runs.place_all(self._rounds.last_run)
        self._hook_runs.give_up_calls(self._rounds.last_run, _END_OF_TIME)

    def save(self) -> Record | None:
        """Return what `restore` needs, or None while work is open."""
        if self.deadline_ns is not None:
            return None
        builder = self._scope.builder
        last = self._rounds.conversation
        return {
            "clock_ns": self.clock_ns,
            "latest_ns": self._reader.latest_ns,
            "response_id": self._reader.response_id,
            "directory": self._scope.directory,
            "records_open_calls": self._scope.records_open_calls,
            "prompt_ns": self._scope.hooks.prompt_ns,
            "turn": builder.turn,
            "cache": builder.cache.save(),
            "round": None if last is None else last.save(),
        }

    def restore(self, saved: Record) -> None:
        builder = self._scope.builder
        self.clock_ns = int(saved["clock_ns"])
        self._reader.latest_ns = int(saved["latest_ns"])
        self._reader.known_until_ns = self._reader.latest_ns + 1
        self._reader.response_id = str(saved["response_id"])
        self._scope.directory = str(saved["directory"])
        self._scope.records_open_calls = bool(saved["records_open_calls"])
        self._scope.hooks.prompt_ns = int(saved["prompt_ns"])
        builder.turn = int(saved["turn"])
        builder.cache.restore(saved["cache"])
        if saved["round"] is not None:
            self._rounds.conversation = Conversation.restored(self._scope, self._subagents.calls, saved["round"])
            builder.last_round = self._rounds.conversation.run

    def _describe(self, what: str, since_ns: int) -> str:
        return describe_open(what, self._scope.builder.session_id, since_ns)


def _deadline_of(agent: Subagent) -> int:
    """Return when a subagent outside any round is finished."""
    last_ns = max(agent.reader.latest_ns, agent.work.end_ns)
    return last_ns + (SETTLE_TIME if agent.work.ending is SUCCESS and not agent.work.has_pending_work else IDLE_TIMEOUT)


def _is_due(deadline_ns: int | None, now_ns: int) -> bool:
    return deadline_ns is not None and now_ns >= deadline_ns
