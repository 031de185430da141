"""Before version 2.1.50, a prompt that was typed in mid-round is recorded only by what happened to the queue."""

from collections import deque

from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow, load_text

_WRITES_QUEUED_COMMANDS = (2, 1, 50)
_MOST_QUEUED = 100  # Nobody types ahead this far, so more means that the rows which empty the queue are missing.


class PromptQueue:
    """This follows the `queue-operation` rows, of which only `enqueue` has the text."""

    def __init__(self) -> None:
        self._texts: deque[str] = deque(maxlen=_MOST_QUEUED)

    def absorbed_by(self, row: TranscriptRow, version: tuple[int, ...]) -> str | None:
        """Take a row, and return the prompt that it hands to the running round, unless another row will tell of it."""
        if not version or version >= _WRITES_QUEUED_COMMANDS:
            return None
        if row.operation == "enqueue":
            self._texts.append(load_text(row.content))
        elif row.operation == "popAll":
            self._texts.clear()
        elif self._texts:
            text = self._texts.popleft()
            if row.operation == "remove":  # After `dequeue`, the prompt opens a round of its own.
                return text
        return None
