"""A mapping says where a log keeps the fields of the plain shape, and which of its words mean ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult

from otel_bridge.assembly.assembler import Record
from otel_bridge.model.times import MICROSECOND, MILLISECOND, SECOND

DEFAULT_SERVICE = "event-log"
TIME_FIELDS = ("time", "start_time", "end_time")
DURATION_UNITS = {"duration_s": SECOND, "duration_ms": MILLISECOND, "duration_us": MICROSECOND, "duration_ns": 1}
FIELDS = (
    "event",
    "kind",
    "id",
    "parent",
    "session",
    "name",
    *TIME_FIELDS,
    *DURATION_UNITS,
    "outcome",
    "error",
    "error_type",
    "input",
    "output",
    "model",
    "provider",
    "input_tokens",
    "uncached_input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "cost_usd",
)
# These fields hold one of a few words.
WORDS = {
    "event": ("start", "end", "single"),
    "kind": ("round", "agent", "model", "tool", "step", "function", "wait"),
    "outcome": ("ok", "error", "denied", "interrupted"),
}


@dataclass(frozen=True, slots=True)
class LogMapping:
    """Describes one shape of log. Without `paths`, that is the plain shape."""

    file: str = ""  # Messages call the mapping this.
    service: str = DEFAULT_SERVICE
    where: ParsedResult | None = None
    paths: Mapping[str, ParsedResult] = field(default_factory=dict)
    # For a field in WORDS, this has each of our words with the patterns, in lower case, of the values that mean it.
    patterns: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)

    def selects(self, record: Record) -> bool:
        """Tell whether a record is meant to be read."""
        return self.where is None or bool(_search(self.where, record))

    def fields_of(self, record: Record) -> Record:
        """Return a record's values under the names of the plain shape."""
        if not self.paths:
            return record
        return {name: _search(path, record) for name, path in self.paths.items()}

    def word_for(self, name: str, value: object) -> str:
        """Return our word for a value of a field in WORDS, or an empty string if there is none."""
        spelled = str(value).lower()
        for word, patterns in self.patterns.get(name, {}).items():
            if any(fnmatchcase(spelled, pattern) for pattern in patterns):
                return word
        return spelled if spelled in WORDS[name] else ""

    def describe_field(self, name: str) -> str:
        """Name a field for a message, with its path if it has one."""
        path = self.paths.get(name)
        return f"`{name}`" if path is None else f"`{name} = {path.expression}`"


def _search(path: ParsedResult, record: Record) -> Any:
    try:
        return path.search(record)
    except (JMESPathError, TypeError):
        # A function such as `starts_with` raises on each line that lacks its field, and `<` on text and a number.
        return None
