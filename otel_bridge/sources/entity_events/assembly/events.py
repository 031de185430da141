"""This module reduces an event to what spans are made from. Any field may be missing or of the wrong type."""

import re
from dataclasses import dataclass
from datetime import tzinfo
from enum import Enum

from otel_bridge.assembly import fields
from otel_bridge.assembly.assembler import Record
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.times import MILLISECOND, parse_time

NOTES = "otel_bridge"  # Under this key, the subscriber adds what events lack.
NOTES_VERSION = 1

# These are the framework's names for operations.
TOOL_CALL = "agent.tool_call"
EXECUTION = "function_execution"
TRANSITION = "state_transition"
VERSIONING = "modifying"
STRATEGY_DETECTION = "strategy_detection"

EXECUTION_RECORD = "FunctionExecution"  # In an entity of this type, the framework records a call.
OUTPUT_KEYS = ("entity_ids", "output_entity_ids", "output_ids", "entity_id")  # An end names its outputs under these.

# The content policy lets this many items through in one attribute. Each output of a call is compared with each input,
# so more would also cost much time.
MAX_ENTITIES = 1000

_START_STAGES = ("start", "started")
_END_STAGES = ("completed", "complete", "failed", "cancelled", "timeout", "end", "ended")
_FAILED_STAGES = ("failed", "timeout")
_STAGE_SUFFIX = re.compile(rf"[._]({'|'.join(_START_STAGES + _END_STAGES)})$")

# The framework's generic events tell an end from its start by the tense.
_START_TYPE_BY_END_TYPE = {
    "processed": "processing",
    "modified": VERSIONING,
    "created": "creating",
    "deleted": "deleting",
    "validated": "validating",
}

# Many events are held at once, so they keep only the fields that are read later.
_KEPT_FIELDS = frozenset(
    {
        "config_entity_id",
        "config_entity_ids",
        "created_entity_ids",
        "detached_entity_ids",
        "detected_strategy",
        "entity_type",
        "error",
        "error_message",
        "error_type",
        "execution_id",
        "execution_record_id",
        "function_name",
        "input_entity_ids",
        "input_entity_types",
        "modified_entity_ids",
        "raw_parameters",
        "subject_id",
        "subject_type",
        "to_state",
        *OUTPUT_KEYS,
    }
)


class UnusableEntityEvent(BridgeError):
    """The record lacks something that no span can be made without."""


class EventRole(Enum):
    """This is an event's part in its operation. Events of the same moment are sorted by these values."""

    START = 0
    POSSIBLE_START = 1  # `pending` is the default phase, so such an event is a start only if an end follows.
    END = 2
    INSTANT = 3


@dataclass(slots=True)
class EntityEvent:
    """This is one event of the bus."""

    id: str
    parent_id: str
    root_id: str
    lineage_id: str
    family: str  # This is what the types of a start and of its end have in common.
    process: str
    role: EventRole
    time_ns: int
    duration_ns: int | None
    failed: bool
    cancelled: bool
    data: Record
    notes: Record
    location: Location
    arrival: int = 0  # The assembler numbers events as they arrive.

    @property
    def name(self) -> str:
        return self.process or self.family

    def text(self, key: str) -> str:
        """Return a field as text, which is empty if the event lacks it."""
        return fields.identifier(self.data, key)

    def texts(self, key: str) -> list[str]:
        """Return the items of a field that holds one or several ids or names."""
        return fields.identifiers(self.data, key)[:MAX_ENTITIES]


def is_event(record: Record) -> bool:
    """Tell whether a record looks like an entity event."""
    return "lineage_id" in record and "id" in record and "phase" in record


def parse_event(record: Record, location: Location, zone: tzinfo | None) -> EntityEvent:
    """Read a record, or raise `UnusableEntityEvent` if it has no id or no time."""
    event_id = fields.identifier(record, "id")
    if not event_id:
        raise UnusableEntityEvent("an event without an id was left out")
    time_ns = parse_time(record.get("timestamp"), zone)
    if time_ns is None:
        raise UnusableEntityEvent(
            "an event without a valid timestamp was left out. Write times in ISO 8601, such as 2026-03-14T15:09:26Z"
        )

    # Some serializers write the phase with the name of its enum, as in `EventPhase.STARTED`.
    phase = fields.identifier(record, "phase").lower().rpartition(".")[2]
    family, stage = _split_type(fields.identifier(record, "type"))
    stage = stage or phase
    duration_ms = fields.number(record, "duration_ms")
    duration_ns = None if duration_ms is None else round(duration_ms * MILLISECOND)
    notes = fields.mapping(record, NOTES)

    return EntityEvent(
        id=event_id,
        parent_id=fields.identifier(record, "parent_id"),
        root_id=fields.identifier(record, "root_id"),
        lineage_id=fields.identifier(record, "lineage_id"),
        family=family or "event",
        process=fields.identifier(record, "process_name"),
        role=_role(stage, family, duration_ns),
        time_ns=time_ns,
        duration_ns=duration_ns,
        failed=stage in _FAILED_STAGES or phase in _FAILED_STAGES or _reports_failure(record),
        cancelled="cancelled" in (stage, phase),
        data={key: record[key] for key in _KEPT_FIELDS.intersection(record) if record[key] is not None},
        notes=notes if notes.get("version") == NOTES_VERSION else {},
        location=location,
    )


def _split_type(event_type: str) -> tuple[str, str]:
    """Split a type such as `agent.tool_call.failed` into its family and its stage. The stage may be empty."""
    if suffix := _STAGE_SUFFIX.search(event_type):
        return event_type[: suffix.start()], suffix[1]
    return _START_TYPE_BY_END_TYPE.get(event_type, event_type), ""


def _role(stage: str, family: str, duration_ns: int | None) -> EventRole:
    if stage in _START_STAGES and not duration_ns:
        return EventRole.START
    if duration_ns is not None or stage in _END_STAGES:
        return EventRole.END
    if family == TRANSITION:  # Its start and its end both say `pending`, and only the end has a duration.
        return EventRole.START
    if stage in ("pending", ""):
        return EventRole.POSSIBLE_START
    return EventRole.INSTANT


def _reports_failure(record: Record) -> bool:
    """Tell whether a field other than the type and the phase says that the operation failed."""
    if record.get("result_type") == "error":
        return True
    for key, value in record.items():
        is_verdict = key == "success" or key.endswith("_successful")
        if is_verdict and (value is False or value in ("false", "False")):
            return True
    return False
