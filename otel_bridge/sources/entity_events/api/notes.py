"""This module looks up in the framework's registries what its events lack.

The notes on an event are an object with a `version` and any of these keys:

    entities     the type and the data of each entity that the event names, by its id
    problems     why an address cannot be resolved, by the name of its argument
    signature    the function's signature
    error, error_type
"""

from contextlib import suppress
from typing import Any
from uuid import UUID

from otel_bridge.assembly import fields
from otel_bridge.assembly.assembler import Record
from otel_bridge.instrument.snapshot import fields_of, snapshot
from otel_bridge.privacy.signatures import tidy_signature
from otel_bridge.sources.entity_events.assembly.entities import Reference, references_in
from otel_bridge.sources.entity_events.assembly.events import (
    EXECUTION,
    EXECUTION_RECORD,
    NOTES_VERSION,
    OUTPUT_KEYS,
    TOOL_CALL,
    TRANSITION,
    EntityEvent,
    EventRole,
)

# This many entities are looked up for one event. The registry copies a whole tree for each, on the agent's event loop.
_MAX_LOOKUPS = 100


class Registries:
    """This wraps the framework's registries of functions and of entities. Either may be None."""

    def __init__(self, functions: Any, entities: Any) -> None:
        self._functions = functions
        self._entities = entities

    def notes_on(self, event: EntityEvent) -> Record:
        """Return the notes on an event, which are empty if the registries add nothing to it."""
        notes = {key: value for key, value in self._look_up_facts(event).items() if value}
        if not notes:
            return {}
        return {"version": NOTES_VERSION, **notes}

    def _look_up_facts(self, event: EntityEvent) -> Record:
        is_end = event.role is EventRole.END
        if event.family == TOOL_CALL or event.name == EXECUTION:
            return self._on_call_end(event) if is_end else self._on_call_start(event)
        if is_end and event.name == TRANSITION and event.text("subject_type") == EXECUTION_RECORD:
            return self._on_execution_record(event)
        return {}

    def _on_call_start(self, event: EntityEvent) -> Record:
        references = list(references_in(fields.mapping(event.data, "raw_parameters")))
        entity_ids = [reference.entity_id for reference in references] or event.texts("input_entity_ids")
        entities = self._stored_entities(entity_ids)
        notes: Record = {"entities": _describe(entities)}

        problems = {} if self._entities is None else _problems(references, entities)
        if problems:
            notes["problems"] = problems
            notes["error_type"] = "unresolved_address"

        name = event.text("function_name")
        if name and self._functions is not None:
            info = self._functions.get_function_info(name)
            if info:
                signature = fields.text(info, "signature")
                notes["signature"] = tidy_signature(signature) if signature else ""
            elif not problems:
                notes["error"] = f"no function {name} is registered"
                notes["error_type"] = "unknown_function"
        return notes

    def _on_call_end(self, event: EntityEvent) -> Record:
        entity_ids = []
        for key in OUTPUT_KEYS:
            entity_ids += event.texts(key)
        return {"entities": _describe(self._stored_entities(entity_ids))}

    def _on_execution_record(self, event: EntityEvent) -> Record:
        """Read the error of a function that raised. Only the framework's record of the call has its text."""
        record = self._stored_entity(event.text("subject_id"))
        message = getattr(record, "error_message", None)
        return {"error": snapshot(message)} if message else {}

    def _stored_entities(self, entity_ids: list[str]) -> dict[str, object]:
        """Return each entity by its id, or None for one that is not registered."""
        distinct_ids = list(dict.fromkeys(entity_ids))
        return {entity_id: self._stored_entity(entity_id) for entity_id in distinct_ids[:_MAX_LOOKUPS]}

    def _stored_entity(self, entity_id: str) -> object:
        if self._entities is None:
            return None

        # The framework's keys are UUIDs. Another registry may use plain strings.
        root_ids = self._entities.ecs_id_to_root_id
        key: object = entity_id
        if key not in root_ids:
            with suppress(ValueError):
                key = UUID(entity_id)

        root_id = root_ids.get(key)
        if root_id is None:
            return None
        return self._entities.get_stored_entity(root_id, key)


def _describe(entities: dict[str, object]) -> Record:
    described = {}
    for entity_id, entity in entities.items():
        if entity is not None:
            described[entity_id] = {"type": type(entity).__name__, "data": snapshot(entity)}
    return described


def _problems(references: list[Reference], entities: dict[str, object]) -> dict[str, str]:
    problems = {}
    for reference in references:
        if not reference.address or reference.entity_id not in entities:
            continue  # It was passed as an object, or was not looked up.
        if problem := _problem(entities[reference.entity_id], reference.path):
            problems[reference.name] = problem
    return problems


def _problem(entity: object, path: str) -> str:
    """Say why an address cannot be resolved, if that is certain. No property is run to find out."""
    if entity is None:
        return "no such entity is registered"

    holder = entity
    for step in filter(None, path.split(".")):
        members, noun = _members(holder)
        if members is None:
            return ""
        if step not in members:
            may_exist = hasattr(type(holder), step) or step in getattr(holder, "__dict__", ())
            return "" if may_exist else f"{type(holder).__name__} has no {noun} {step}"
        holder = members[step]
    return ""


def _members(holder: object) -> tuple[dict[str, Any] | None, str]:
    """Return what one step of an address can reach in a value, if that is known, and the word for such a step."""
    if type(holder) is dict:
        return holder, "key"
    if type(holder) is list or type(holder) is tuple:
        return {str(index): item for index, item in enumerate(holder)}, "index"
    return fields_of(holder), "field"
