"""Remembers what a run leaves for the next run on its thread. A thread is the protocol's word for a conversation."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Link
from otel_bridge.sources.ag_ui.assembly.request import RunRequest
from otel_bridge.sources.ag_ui.assembly.tree import EventTime

# A thread takes about 1 kB. A forgotten thread loses its link and the length of its wait, but no span.
_THREADS_REMEMBERED = 2000
# Threads that wait for an answer have a table of their own, since a person may take a day to give it.
_WAITING_THREADS_REMEMBERED = 5000


class InterruptForm(StrEnum):
    """Names the ways in which a run can ask a person something."""

    OUTCOME = "outcome"  # RUN_FINISHED has the outcome `interrupt`.
    FRONTEND_TOOL = "frontend_tool"  # A tool call is left to the client.
    ON_INTERRUPT = "on_interrupt"  # LangGraph sends a CUSTOM event of this name.
    HITL_PROMPT = "hitl_prompt"  # The server sends HITL_PROMPT or HUMAN_INPUT_REQUESTED.


@dataclass(slots=True, eq=False)
class Interrupt:
    """Describes one question that a run put to a person."""

    id: str
    form: InterruptForm
    asked: EventTime
    run_span_id: bytes = b""  # It is empty if the run that asked was not seen.
    has_absolute_time: bool = False
    has_precise_time: bool = False
    reason: str = ""
    call_id: str = ""
    tool: str = ""
    text: str = ""


class _RequestKey(NamedTuple):
    """Holds enough of a request to recognise it when a client sends it again."""

    last_message_id: str
    message_count: int
    is_resume: bool


@dataclass(slots=True)
class ConversationThread:
    """Holds what the runs of one thread have left behind."""

    last_run: Link | None = None
    turn: int = 0
    last_request: _RequestKey | None = None
    interrupts: list[Interrupt] = field(default_factory=list)  # These wait for an answer.
    suspended_calls: dict[str, str] = field(default_factory=dict)  # This maps each waiting call's id to its tool.
    prompt_id: str = ""
    seen_since_prompt: frozenset[str] = frozenset()  # These are the keys of the messages after that prompt.

    def begin_run(self, request: RunRequest, link: Link) -> None:
        """Count the turn of a new run, which has taken over all that was waiting. The next run will get `link`."""
        key = _RequestKey(request.last_message_id, request.message_count, request.is_resume)
        answers_interrupt = request.is_resume and bool(self.interrupts)
        # The same request again is another try at the same turn.
        is_retry = bool(key.last_message_id) and key == self.last_request and not answers_interrupt
        if not is_retry:
            self.turn += 1
        # The history may show turns that this process never saw.
        self.turn = max(self.turn, request.prompt_count)
        self.last_run = link
        self.last_request = key
        self.interrupts = []
        self.suspended_calls = {}


class ThreadRegistry:
    """Remembers the most recent threads of one server, or of one set of recordings."""

    def __init__(self) -> None:
        self._recent: Recent[str, ConversationThread] = Recent(_THREADS_REMEMBERED)
        self._waiting: Recent[str, ConversationThread] = Recent(_WAITING_THREADS_REMEMBERED)
        self._seed_uses: Recent[str, int] = Recent(_THREADS_REMEMBERED)

    def enter(self, thread_id: str) -> ConversationThread:
        """Return the thread on which a run is starting. A run without a thread id gets a thread of its own."""
        if not thread_id:
            return ConversationThread()
        thread = self._waiting.pop(thread_id) or self._recent.get(thread_id) or ConversationThread()
        self._recent[thread_id] = thread
        return thread

    def keep_waiting(self, thread_id: str, thread: ConversationThread) -> None:
        """Keep a thread that waits for an answer, however many other threads come in between."""
        if thread_id:
            self._waiting[thread_id] = thread

    def unique_seed(self, seed: str) -> str:
        """Make the seed of a run's ids differ from that of an earlier run with the same ids and the same time."""
        earlier_uses = self._seed_uses.get(seed) or 0
        self._seed_uses[seed] = earlier_uses + 1
        if earlier_uses:
            return f"{seed}\0again {earlier_uses}"
        return seed
