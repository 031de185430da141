"""A model streams a secret in pieces, so a recording holds the deltas of a text back and masks them as one."""

from collections import defaultdict
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.ag_ui.assembly.events import subagent_id_of

# A model's longest answers have about as many events.
_MAX_HELD_LINES = 10_000
# The first cut nearly always serves, and each try masks all that is held.
_MAX_CUTS_TRIED = 20


class _Channel(NamedTuple):
    """A channel is one family of events, such as TEXT_MESSAGE or TOOL_CALL, from one agent."""

    family: str
    subagent_id: str


class _TextKey(NamedTuple):
    """This names one streamed text: a message, or the arguments of a call."""

    channel: _Channel
    item_id: str


class _SplitText(NamedTuple):
    """These are the lines of one text on the two sides of a cut."""

    key: _TextKey
    before: list[Record]
    after: list[Record]


class DeltaBuffer:
    """The buffer holds a recording's lines while any text is open, and gives them out in order with deltas masked."""

    def __init__(self, policy: ContentPolicy) -> None:
        self._policy = policy
        self._lines: list[Record] = []
        self._lines_by_text: defaultdict[_TextKey, list[Record]] = defaultdict(list)
        self._open_texts: set[_TextKey] = set()
        self._latest_text: dict[_Channel, _TextKey] = {}  # A delta without an id continues this text.

    def add(self, line: Record, event_type: str, event: Record) -> None:
        """Hold `line`, which is the masked form of `event`."""
        self._lines.append(line)
        delta = event.get("delta")
        if type(delta) is str:
            line["delta"] = delta  # Half a secret that is masked by itself would hide the other half from the masker.
            key = self._text_key(event_type, event)
            self._lines_by_text[key].append(line)
            self._open_texts.add(key)
        elif event_type.endswith("_END"):
            self._open_texts.discard(self._text_key(event_type, event))

    def take_ready(self) -> list[Record]:
        """Return all lines if no text is open, the older ones if too many are held, and otherwise none."""
        if not self._open_texts:
            return self.take_all()
        if len(self._lines) >= _MAX_HELD_LINES:
            return self._take_oldest(self._find_safe_cut())
        return []

    def take_all(self) -> list[Record]:
        return self._take_oldest(len(self._lines))

    def _text_key(self, event_type: str, event: Record) -> _TextKey:
        channel = _Channel(event_type.rpartition("_")[0], subagent_id_of(event))
        if item_id := identifier(event, "toolCallId", "messageId", "artifactId"):
            self._latest_text[channel] = _TextKey(channel, item_id)
        return self._latest_text.get(channel, _TextKey(channel, ""))

    def _take_oldest(self, count: int) -> list[Record]:
        for text in self._split_texts(count):
            self._mask_deltas(text.before)
            if text.after:
                self._lines_by_text[text.key] = text.after
            else:
                del self._lines_by_text[text.key]
                self._open_texts.discard(text.key)

        self._latest_text = {channel: key for channel, key in self._latest_text.items() if key in self._lines_by_text}
        taken = self._lines[:count]
        self._lines = self._lines[count:]
        return taken

    def _mask_deltas(self, lines: list[Record]) -> None:
        """Mask the text of these lines as one. Each line keeps its length, and the last takes the difference."""
        masked = self._masked_text(lines)
        start = 0
        for line in lines[:-1]:
            end = start + len(line["delta"])
            line["delta"] = masked[start:end]
            start = end
        lines[-1]["delta"] = masked[start:]

    def _find_safe_cut(self) -> int:
        """Return a number of lines that can be given out without cutting a secret in two, or else all of them.

        The newer half stays, so that a secret that lies across a cut is seen whole.
        """
        half = len(self._lines) // 2
        step = max(half // _MAX_CUTS_TRIED, 1)
        for count in range(half, 0, -step):
            if all(self._masks_alike_in_parts(text) for text in self._split_texts(count)):
                return count
        return len(self._lines)

    def _masks_alike_in_parts(self, text: _SplitText) -> bool:
        in_parts = self._masked_text(text.before) + self._masked_text(text.after)
        return in_parts == self._masked_text(text.before + text.after)

    def _split_texts(self, count: int) -> list[_SplitText]:
        """Split each text that has a delta among the first `count` lines."""
        # Two lines can be equal, so they are told apart by identity.
        older_ids = {id(line) for line in self._lines[:count]}
        texts = []
        for key, lines in self._lines_by_text.items():
            before = [line for line in lines if id(line) in older_ids]
            if before:
                texts.append(_SplitText(key, before, lines[len(before) :]))
        return texts

    def _masked_text(self, lines: list[Record]) -> str:
        return str(self._policy.masked_tree("".join(line["delta"] for line in lines)))
