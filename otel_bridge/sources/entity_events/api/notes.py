"""Looks up in the framework's registries what its events lack."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from uuid import UUID

from otel_bridge.assembly.assembler import Record
from otel_bridge.instrument.snapshot import fields_of, snapshot
from otel_bridge.privacy.signatures import tidy_signature
from otel_bridge.sources.entity_events.assembly.entities import Reference, references
from otel_bridge.sources.entity_events.assembly.events import (
    EXECUTION,
    EXECUTION_RECORD,
    NOTES_VERSION,
    OUTPUT_KEYS,
    TOOL_CALL,
    TRANSITION,
    Event,
    Role,
)

_MOST_ENTITIES = 100  # for one event. The registry copies a whole tree for each, on the agent's event loop.


class Registries:
    """Either may be None."""

    def __init__(self, functions: Any, entities: Any) -> None:
        self._functions = functions
        self._entities = entities

    def notes_on(self, event: Event) -> Record:
        notes: Record = {}
        if event.family == TOOL_CALL or event.name == EXECUTION:
            notes = self._on_end(event) if event.role is Role.END else self._on_start(event)
        elif event.name == TRANSITION and event.role is Role.END and event.text("subject_type") == EXECUTION_RECORD:
            message = getattr(self._stored(event.text("subject_id")), "error_message", None)
            notes = {"error": snapshot(message)} if message else {}
        notes = {key: value for key, value in notes.items() if value}
        return {"version": NOTES_VERSION} | notes if notes else {}

    def _on_start(self, event: Event) -> Record:
        raw = event.data.get("raw_parameters")
        named = (
            [each for name, value in raw.items() for each in references(name, value)] if isinstance(raw, dict) else []
        )
        found = self._look_up([each.entity_id for each in named] or event.texts("input_entity_ids"))
        notes: Record = {"entities": _described(found)}
        if self._entities is not None:
            addressed = (each for each in named if each.address and each.entity_id in found)
            problems = {each.name: text for each in addressed if (text := _problem(each, found[each.entity_id]))}
            notes |= {"problems": problems, "error_type": problems and "unresolved_address"}
        if self._functions is not None and (name := event.text("function_name")):
            info = self._functions.get_function_info(name)
            if info:
                signature = info.get("signature")
                notes["signature"] = tidy_signature(signature) if isinstance(signature, str) else ""
            elif not notes.get("problems"):
                notes |= {"error": f"no function {name} is registered", "error_type": "unknown_function"}
        return notes

    def _on_end(self, event: Event) -> Record:
        return {"entities": _described(self._look_up(each for key in OUTPUT_KEYS for each in event.texts(key)))}

    def _look_up(self, entity_ids: Iterable[str]) -> dict[str, object]:
        return {each: self._stored(each) for each in list(dict.fromkeys(entity_ids))[:_MOST_ENTITIES]}

    def _stored(self, entity_id: str) -> object:
        if self._entities is None:
            return None
        roots = self._entities.ecs_id_to_root_id
        key: object = entity_id
        if key not in roots:
            with suppress(ValueError):
                key = UUID(entity_id)
        root = roots.get(key)
        return None if root is None else self._entities.get_stored_entity(root, key)


def _described(entities: dict[str, object]) -> Record:
    known = {entity_id: entity for entity_id, entity in entities.items() if entity is not None}
    return {entity_id: {"type": type(entity).__name__, "data": snapshot(entity)} for entity_id, entity in known.items()}


def _problem(reference: Reference, entity: object) -> str:
    """Why an address cannot be resolved. A property is not run, so nothing is said of it."""
    if entity is None:
        return "no such entity is registered"
    holder = entity
    for step in filter(None, reference.path.split(".")):
        fields = fields_of(holder)
        noun = "field"
        if type(holder) is dict:
            fields = holder
            noun = "key"
        elif type(holder) is list or type(holder) is tuple:
            fields = {str(index): item for index, item in enumerate(holder)}
            noun = "index"
        if fields is None:
            return ""
        if step not in fields:
            is_hidden = hasattr(type(holder), step) or step in getattr(holder, "__dict__", ())
            return "" if is_hidden else f"{type(holder).__name__} has no {noun} {step}"
        holder = fields[step]
    return ""
