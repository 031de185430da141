"""This module reads the messages of one agent, drops those that are no new work, and passes on the rest.

Compaction, `/rewind` and `/chat resume` write earlier turns again, prompts included, with new ids and times. Nothing
marks such a copy. But it is followed at once by the next copy, whereas a prompt is followed by a model's response,
which takes time. So a prompt is held until the next message shows what it is.
"""

from typing import NamedTuple, Protocol

from otel_bridge.model.findings import Location
from otel_bridge.model.times import MILLISECOND, SECOND, parse_time
from otel_bridge.sources.gemini_cli.assembly.conversation import Conversation
from otel_bridge.sources.gemini_cli.assembly.prompts import prompt_of
from otel_bridge.sources.gemini_cli.assembly.records import NOTHING, ChatRecord, has_results, text_of
from otel_bridge.sources.gemini_cli.assembly.scope import SessionScope

# The CLI writes a batch of copies within a few milliseconds. No prompt is answered or typed as fast as this.
_SAME_BATCH = 250 * MILLISECOND
_PROMPT_TIMEOUT = 2 * SECOND  # By then, a batch has been written and read.
_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"  # It follows the summary of a compaction.
_FORK_ID = "import-"  # A fork begins with a notice that has such an id. The copies after it keep their times.
_NOTICES = ("info", "error", "warning")


class Prompt(NamedTuple):
    """This is text that was given to the model in the user's name."""

    message_id: str
    time_ns: int
    text: str
    location: Location


class Listener(Protocol):
    """A listener takes the new work of one agent."""

    conversation: Conversation | None

    def add_prompt(self, prompt: Prompt) -> None:
        """Take a prompt."""

    def add_compaction(self, message_id: str, time_ns: int) -> None:
        """Take the end of a compaction."""

    def add_response(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        """Take the first record of a message from the model."""

    def add_results(self, message: ChatRecord, time_ns: int) -> None:
        """Take the message that gives the results of calls to the model."""

    def add_notice(self, kind: str, text: str, time_ns: int) -> None:
        """Take a message that the CLI showed to the user."""


class MessageReader:
    """Reads the records of one agent, in their order."""

    def __init__(self, scope: SessionScope, listener: Listener) -> None:
        self.response_id = ""  # Only the latest message from the model can still change.
        self.known_until_ns = 0  # Earlier messages are copies, or were read before a restart.
        self.latest_ns = 0
        self._scope = scope
        self._listener = listener
        self._held: Prompt | None = None
        self._was_rolled_back = False

    @property
    def deadline_ns(self) -> int | None:
        return None if self._held is None else self._held.time_ns + _PROMPT_TIMEOUT

    def feed(self, record: ChatRecord, time_ns: int, location: Location) -> None:
        """Take a record. `time_ns` is its own time, if it is a message."""
        if record.type:
            self._add_message(record, time_ns, location)
        elif record.update is not None:
            if record.update.messages:
                self._add_restated(record.update.messages, location)
            if self._was_rolled_back:
                self._end_rollback(record.update.last_updated)
        elif record.rewind_to is not None:
            self.release_prompt()
            self._was_rolled_back = True
        elif not record.session_id and record.patch is NOTHING:
            self._scope.builder.out.skipped["Gemini CLI record without a type"] += 1

    def release_prompt(self) -> None:
        """Pass on the prompt that is held, since it has turned out to be one."""
        prompt = self._held
        if prompt is not None:
            self._held = None
            self._listener.add_prompt(prompt)

    def _add_message(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        kind = message.type
        conversation = self._listener.conversation
        if kind == "gemini" and message.id == self.response_id and conversation is not None:
            if message.is_from_model:  # A resume can restate it without its tokens and calls.
                conversation.update_response(message, location)
            return
        if time_ns < self.known_until_ns:
            return
        if time_ns > self.latest_ns:
            self.latest_ns = time_ns

        if kind == "gemini":
            self._add_model_message(message, time_ns, location)
        elif kind == "user":
            self._add_user_message(message, time_ns, location)
        elif kind not in _NOTICES:
            self._scope.builder.out.skipped[f"Gemini CLI message of type {kind}"] += 1
        elif message.id.startswith(_FORK_ID):
            self.known_until_ns = time_ns
        else:
            self.release_prompt()
            self._listener.add_notice(kind, text_of(message.content), time_ns)

    def _add_model_message(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        if not message.is_from_model:
            copy = self._drop_if_copy(time_ns)
            if copy is not None and text_of(message.content) == _ACKNOWLEDGEMENT:
                self._listener.add_compaction(copy.message_id, copy.time_ns)
        elif self._scope.is_new_message("gemini", message.id):
            self.release_prompt()
            self.response_id = message.id
            self._listener.add_response(message, time_ns, location)

    def _add_user_message(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        if has_results(message.content):
            self._listener.add_results(message, time_ns)
            return
        text = prompt_of(message)
        if text is not None and self._scope.is_new_message("user", message.id):
            self._drop_if_copy(time_ns)
            self._held = Prompt(message.id, time_ns, text, location)

    def _drop_if_copy(self, next_ns: int) -> Prompt | None:
        """Settle the held prompt, given the time of a message that is no response. Return it if it was dropped."""
        held = self._held
        if held is not None and 0 <= next_ns - held.time_ns < _SAME_BATCH:
            self._held = None
            return held
        self.release_prompt()
        return None

    def _add_restated(self, messages: list[ChatRecord], location: Location) -> None:
        """Read what is new at the end of a restated list: a compaction, or work of which no other record is left."""
        timed: list[tuple[ChatRecord, int]] = []
        for message in reversed(messages):
            time_ns = parse_time(message.timestamp)
            if time_ns is None or time_ns <= self.latest_ns:
                break
            timed.append((message, time_ns))
        # A resume stamps old prompts anew, so one at the very end has nothing to show it as a copy.
        last_answered = next((index for index, (each, _) in enumerate(timed) if each.type == "gemini"), len(timed))
        for message, time_ns in reversed(timed[last_answered:]):
            if not has_results(message.content):
                self._add_message(message, time_ns, location)

    def _end_rollback(self, last_updated: str) -> None:
        """The record of a rollback has no time. The update of the header after it has."""
        self._was_rolled_back = False
        if self._listener.conversation is not None:
            self._listener.conversation.note_rollback(parse_time(last_updated) or 0)
