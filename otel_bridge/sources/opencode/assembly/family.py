"""A family is a session with the sessions of its subagents. This is its assembler, for imports and the worker alike."""

from typing import Any

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.assembly.turns import describe_open
from otel_bridge.model.findings import Location
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.opencode.assembly import events
from otel_bridge.sources.opencode.assembly.conversation import Conversation
from otel_bridge.sources.opencode.assembly.records import SERVICE, Message, Session
from otel_bridge.sources.opencode.assembly.scope import Scope


class Family:
    """Takes the messages of all its sessions in the order of their creation."""

    def __init__(self, session_id: str, out: Output, options: Options, *, has_plugin: bool) -> None:
        """`has_plugin` says whether `feed_event` will be called too."""
        self._clock_ms = 0
        self._scope = Scope(SpanBuilder(SERVICE, session_id, out, options), has_plugin=has_plugin)
        self._conversations: dict[str, Conversation] = {}
        self._saved: dict[str, Any] = {}  # the checkpoints of conversations, until their sessions are added

    @property
    def clock_ns(self) -> int:
        """Return the latest time that a message or an event has stated."""
        return self._clock_ms * MILLISECOND

    @property
    def deadline_ns(self) -> int | None:
        deadlines = [conversation.deadline_ns(self.clock_ns) for conversation in self._conversations.values()]
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def conversation(self, session: Session, location: Location) -> Conversation:
        """Return the conversation of a session, which joins the family if it is new. Add a parent before its child."""
        conversation = self._conversations.get(session.id)
        if conversation is None:
            conversation = Conversation(self._scope, session, location)
            if session.id in self._saved:
                conversation.restore(self._saved.pop(session.id))
            self._conversations[session.id] = conversation
            self._scope.speakers[session.id] = conversation
        return conversation

    def feed(self, conversation: Conversation, message: Message) -> None:
        """Take a message that is new, or that may have changed."""
        conversation.feed(message)
        if conversation.active_ms > self._clock_ms:
            self._clock_ms = conversation.active_ms
        if message.time.created > self._clock_ms:
            self._clock_ms = message.time.created

    def feed_event(self, event: events.PluginEvent, traceparent: str) -> None:
        """Take an event of the plugin, if possible before the messages that it is about."""
        name = event.hook_event_name
        conversation = self._conversations.get(event.own_session_id)
        if name in (events.PERMISSION_ASKED, events.PERMISSION_REPLIED):
            self._scope.waits.note_request(event)
        elif name == events.BUSY:
            if conversation is not None:
                conversation.busy_ms = max(conversation.busy_ms, event.time_ms)
            if traceparent != self._scope.traceparent:
                self._scope.traceparent = traceparent
                self._scope.traceparent_since_ms = event.time_ms
        elif name == events.IDLE and conversation is not None:
            conversation.idle_ms = max(conversation.idle_ms, event.time_ms)
        elif name == events.RETRY and conversation is not None:
            conversation.model_spans.retries[event.next_ms] = event.time_ms
        self._clock_ms = max(self._clock_ms, event.time_ms)

    def advance(self, now_ns: int) -> list[str]:
        """Finish what cannot go on any more at this time, and describe what still can."""
        still_open = []
        for conversation in self._conversations.values():
            while (deadline_ns := conversation.deadline_ns(self.clock_ns)) is not None:
                if now_ns < deadline_ns:
                    still_open.append(conversation)
                    break
                conversation.expire()
        if not still_open:
            return []
        what = "a subagent" if still_open[0].session.parent_id else "a round"
        return [describe_open(what, self._scope.builder.session_id, still_open[0].open_since_ms * MILLISECOND)]

    def close(self, exited_ns: int = 0) -> None:
        """Finish everything. Work that was going on ends at `exited_ns`, if the end of its process was seen."""
        for conversation in self._conversations.values():
            while conversation.deadline_ns(self.clock_ns) is not None:
                conversation.expire(exited_ns // MILLISECOND)

    def discard(self) -> None:
        """Break the reference cycles, so that the memory is freed at once. The family cannot be used afterwards."""
        self._scope.speakers.clear()
        self._scope.builder.last_round = None

    def save(self) -> dict[str, Any] | None:
        """Return what `restore` needs to go on after a restart, or None while work is open."""
        if self.deadline_ns is not None:
            return None
        builder = self._scope.builder
        return {
            "conversations": self._saved | {key: each.save() for key, each in self._conversations.items()},
            "clock_ns": self.clock_ns,
            "turn": builder.turn,
            "last_round": None if builder.last_round is None else builder.last_round.anchor.save(),
            "cache": builder.cache.save(),
            "traceparent": self._scope.traceparent,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        builder = self._scope.builder
        self._saved = dict(saved["conversations"])
        self._clock_ms = int(saved["clock_ns"]) // MILLISECOND
        builder.turn = int(saved["turn"])
        builder.last_round = builder.restore_anchor(saved["last_round"]).run if saved["last_round"] else None
        builder.cache.restore(saved["cache"])
        self._scope.traceparent = saved["traceparent"]
