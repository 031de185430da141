"""An inbox knows which messages of one session are settled, and holds the user messages that wait for an answer."""

from typing import Any

from otel_bridge.sources.opencode.assembly.prompts import Intent, Prompt, read_prompt
from otel_bridge.sources.opencode.assembly.records import Message

# A prompt gets its time before its attachments are read, so it can be stored after messages that are newer.
_LATEST_ARRIVAL_MS = 60_000


class Inbox:
    """Tells a reader where to go on, and a conversation what an answer is about."""

    def __init__(self) -> None:
        self.settled: set[str] = set()  # the ids of messages
        self.waiting: dict[str, Message] = {}
        self._settled_ms = 0  # when the newest settled message was created
        self._restored_ms = 0  # All that was created before this time was settled before a restart.

    @property
    def since_ms(self) -> int:
        """Return the time before which no message needs to be read again."""
        return max(self._restored_ms, self._settled_ms - _LATEST_ARRIVAL_MS)

    @property
    def has_prompt(self) -> bool:
        """Say whether a message waits that needs an answer. Plugins leave notes that never get one."""
        return any(read_prompt(message).intent is Intent.PROMPT for message in self.waiting.values())

    def is_settled(self, message: Message) -> bool:
        if message.time.created < self._restored_ms:
            self.settled.add(message.id)
        return message.id in self.settled

    def settle(self, message: Message) -> None:
        self.settled.add(message.id)
        if message.time.created > self._settled_ms:
            self._settled_ms = message.time.created

    def take_prompts(self, last_id: str = "") -> list[Prompt]:
        """Settle the waiting messages up to the one with this id, or all of them, and return what they say."""
        prompts = []
        for message in sorted(self.waiting.values(), key=lambda message: message.time.created):
            prompts.append(read_prompt(self.waiting.pop(message.id)))
            self.settle(message)
            if message.id == last_id:
                break
        return prompts

    def save(self) -> Any:
        return max(self._restored_ms, self._settled_ms + 1)

    def restore(self, saved: Any) -> None:
        self._restored_ms = int(saved)
