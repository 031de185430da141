"""An answer is an assistant message on its way to spans. It may be seen many times before it is settled."""

from otel_bridge.assembly.builder import AgentRun
from otel_bridge.assembly.fields import text
from otel_bridge.sources.opencode.assembly.calls import CallSite
from otel_bridge.sources.opencode.assembly.outcomes import has_ended, was_made
from otel_bridge.sources.opencode.assembly.records import Message, Part, Session, ToolState
from otel_bridge.sources.opencode.assembly.scope import Scope
from otel_bridge.sources.opencode.assembly.tools import TASK_TOOL, arguments_of, describe_call


class Answer:
    """Gives out the tool calls of one message as they end.

    They go out in the order of their parts, since the builder compares each call with those before it.
    """

    def __init__(self, scope: Scope, session: Session, run: AgentRun | None, message: Message) -> None:
        self.message = message
        self.has_open_call = False
        self.active_ms = message.time.created  # the latest time that it states
        self._scope = scope
        self._session = session
        self._run = run  # The summary of a compaction between rounds has none.
        self._sites: dict[str, CallSite] = {}  # by the id of the part
        self._sent: set[str] = set()

    @property
    def is_settled(self) -> bool:
        """Say whether nothing will change any more. A call that the user made ends just after its message."""
        return bool(self.message.time.completed) and not self.has_open_call

    def update(self, message: Message) -> None:
        """Take the message as it is now."""
        self.message = message
        self.has_open_call = False
        if message.time.completed > self.active_ms:
            self.active_ms = message.time.completed
        is_in_turn = True
        for part in message.parts:
            state = part.state
            if state is None or part.id in self._sent:
                continue
            if not was_made(state):
                is_in_turn = is_in_turn and (has_ended(state) or bool(message.time.completed))
                continue
            site = self._note_site(part, state)
            if not has_ended(state):
                self.has_open_call = True
                is_in_turn = False
            elif is_in_turn and site is not None:
                self._send(part, state, site)

    def cut_short(self, exited_ms: int) -> None:
        """Give out the remaining calls of a message that will never be complete."""
        for part in self.message.parts:
            site = self._sites.get(part.id)
            if part.state is not None and site is not None and part.id not in self._sent:
                if not has_ended(part.state):
                    site.end_ms = max(site.start_ms, site.heard_ms, exited_ms, self.message.time.completed)
                    self.active_ms = max(self.active_ms, site.end_ms)
                self._send(part, part.state, site)

    def _note_site(self, part: Part, state: ToolState) -> CallSite | None:
        if self._run is None:
            return None
        created_ms = self.message.time.created
        site = self._sites.get(part.id)
        if site is None:
            span_id = self._session.span_id(self.message.id, part.id)
            site = CallSite(self._run, span_id, part.tool, created_ms, created_ms)
            self._sites[part.id] = site
            self._scope.subagents.note_call(self._session.id, site)
        site.start_ms = state.time.start or created_ms
        site.end_ms = state.time.end if state.time.end > site.start_ms else site.start_ms
        if site.end_ms > self.active_ms:
            self.active_ms = site.end_ms

        if isinstance(state.metadata.session_id, str):
            site.subagent_id = state.metadata.session_id
        if site.subagent_id or part.tool == TASK_TOOL:
            arguments = arguments_of(state)
            site.prompt = text(arguments, "prompt")
            # A popular plugin replaces the tool with one that has this argument.
            site.is_background = state.metadata.background is True or arguments.get("run_in_background") is True
        return site

    def _send(self, part: Part, state: ToolState, site: CallSite) -> None:
        call = describe_call(site, part, state, with_summary=self._scope.builder.keeps_summaries)
        site.outcome = call.status.outcome
        self._scope.waits.add_waits(self.message.id, site, call)
        site.run.add_tool_call(call)
        self._sent.add(part.id)
