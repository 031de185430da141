"""One event of the bus, reduced to what spans are made from. Any field may be missing or of the wrong type."""

import re
from dataclasses import dataclass
from datetime import tzinfo
from enum import Enum

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import number
from otel_bridge.model.findings import Location
from otel_bridge.model.times import MILLISECOND, parse_time

NOTES = "otel_bridge"  # the key under which the subscriber adds what events lack
NOTES_VERSION = 1
TOOL_CALL = "agent.tool_call"
EXECUTION = "function_execution"
TRANSITION = "state_transition"
VERSIONING = "modifying"
STRATEGY_DETECTION = "strategy_detection"
EXECUTION_RECORD = "FunctionExecution"
OUTPUT_KEYS = ("entity_ids", "output_entity_ids", "output_ids", "entity_id")  # of an end; the first that is there

_LONGEST_MS = 10**11  # three years
_MOST_IDS = 1000  # as many as the content policy lets through in one attribute
_STAGE = re.compile(r"[._](start|started|completed|complete|failed|cancelled|timeout|end|ended)$")
_ENDINGS = ("completed", "complete", "failed", "cancelled", "timeout", "end", "ended")
_PRESENT_TENSE = {
    "processed": "processing",
    "modified": VERSIONING,
    "created": "creating",
    "deleted": "deleting",
    "validated": "validating",
}
_KEPT = frozenset(
    {
        *("function_name", "raw_parameters", "subject_id", "subject_type", "detected_strategy", "execution_strategy"),
        *("input_entity_ids", "input_entity_types", "entity_id", "entity_ids", "entity_type", "output_ids"),
        *("output_entity_ids", "unpacked_entity_ids", "sibling_entity_ids", "created_entity_ids"),
        *("modified_entity_ids", "detached_entity_ids", "config_entity_id", "config_entity_ids"),
        *("execution_id", "execution_record_id", "error", "error_message", "error_type", "to_state"),
    }
)


class Role(Enum):
    START = 0
    TENTATIVE = 1  # `pending` is the default phase, so this is a start only if an end follows
    END = 2
    INSTANT = 3


@dataclass(slots=True)
class Event:
    id: str
    parent: str
    root: str
    lineage: str
    family: str  # what the types of a start and of its end have in common
    process: str
    role: Role
    time_ns: int
    duration_ns: int | None
    failed: bool
    cancelled: bool
    data: Record
    notes: Record
    location: Location
    arrival: int = 0

    @property
    def name(self) -> str:
        return self.process or self.family

    def text(self, key: str) -> str:
        return _text(self.data.get(key))

    def texts(self, key: str) -> list[str]:
        value = self.data.get(key)
        return [text for text in map(_text, value[:_MOST_IDS] if isinstance(value, list) else [value]) if text]


def is_event(record: Record) -> bool:
    return "lineage_id" in record and "id" in record and "phase" in record


def parse_event(record: Record, location: Location, zone: tzinfo | None) -> Event | str:
    """The event, or what is wrong with the record."""
    event_id = _text(record.get("id"))
    time_ns = parse_time(record.get("timestamp"), zone)
    if not event_id:
        return "an event without an id was left out"
    if time_ns is None:
        return "an event without a valid timestamp was left out. Write times in ISO 8601, such as 2026-03-14T15:09:26Z"
    kind = _text(record.get("type"))
    phase = _text(record.get("phase")).lower().rpartition(".")[2]
    stage = _STAGE.search(kind)
    family = kind[: stage.start()] if stage else _PRESENT_TENSE.get(kind, kind)
    word = stage[1] if stage else phase
    duration_ns = _duration_ns(record)
    verdicts = (value for key, value in record.items() if key == "success" or key.endswith("_successful"))
    has_failed = bool({"failed", "timeout"} & {word, phase}) or record.get("result_type") == "error"
    notes = record.get(NOTES)
    return Event(
        event_id,
        _text(record.get("parent_id")),
        _text(record.get("root_id")),
        _text(record.get("lineage_id")),
        family or "event",
        _text(record.get("process_name")),
        _role(word, family, duration_ns),
        time_ns,
        duration_ns,
        has_failed or any(value is False or value in ("false", "False") for value in verdicts),
        "cancelled" in (word, phase),
        {key: record[key] for key in _KEPT.intersection(record) if record[key] is not None and record[key] != []},
        notes if isinstance(notes, dict) and notes.get("version") == NOTES_VERSION else {},
        location,
    )


def _role(word: str, family: str, duration_ns: int | None) -> Role:
    if word in ("start", "started") and not duration_ns:
        return Role.START
    if duration_ns is not None or word in _ENDINGS:
        return Role.END
    if family == TRANSITION:  # both of its halves say `pending`
        return Role.START
    return Role.TENTATIVE if word in ("pending", "") else Role.INSTANT


def _duration_ns(record: Record) -> int | None:
    value = number(record, "duration_ms")
    return round(value * MILLISECOND) if value is not None and value < _LONGEST_MS else None


def _text(value: object) -> str:
    return value if isinstance(value, str) else str(value) if type(value) is int and abs(value) < 2**128 else ""
