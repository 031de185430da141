"""This module gathers what went into a function call and what came out, from its events and the subscriber's notes."""

from contextlib import suppress
from itertools import islice
from typing import Any

from otel_bridge.assembly import fields
from otel_bridge.assembly.assembler import Record
from otel_bridge.model import names
from otel_bridge.model.call_patterns import UNKNOWN, InputPattern
from otel_bridge.model.span import Attributes
from otel_bridge.privacy.secrets import MASK, names_a_secret
from otel_bridge.privacy.signatures import tidy_signature
from otel_bridge.sources.entity_events.assembly.entities import (
    MAX_DEPTH,
    Entity,
    Reference,
    is_entity,
    references_in,
    value_at,
    without_framework_fields,
)
from otel_bridge.sources.entity_events.assembly.events import (
    EXECUTION,
    EXECUTION_RECORD,
    MAX_ENTITIES,
    OUTPUT_KEYS,
    TRANSITION,
    VERSIONING,
)
from otel_bridge.sources.entity_events.assembly.operations import EntityOperation
from otel_bridge.sources.entity_events.assembly.patterns import (
    EntityChange,
    change_by_lineage,
    input_pattern,
    output_pattern,
)
from otel_bridge.sources.entity_events.assembly.phases import time_spent

_ADDRESS_TYPE = "AddressReference"  # Events give this as the type of an entity that was sent by its address.
_CHANGE_BY_FIELD = {
    "created_entity_ids": EntityChange.CREATION,
    "modified_entity_ids": EntityChange.MUTATION,
    "detached_entity_ids": EntityChange.DETACHMENT,
}


class EntityCall:
    """A call is an agent's tool call together with the execution under it, or an execution alone."""

    def __init__(self, operation: EntityOperation) -> None:
        self._operation = operation
        self.execution = _execution_of(operation)

        # These one or two operations describe the call itself.
        self._own = [operation]
        if self.execution is not None and self.execution is not operation:
            self._own.append(self.execution)
        # These are all its steps. Calls that the function makes are left out, since they have entities of their own.
        self._steps = list(operation.walk(lambda step: step is self.execution or not step.is_call))
        self._notes = [event.notes for step in self._steps for event in step.events if event.notes]

        self._arguments = _arguments_of(operation)
        self._references = list(islice(references_in(self._arguments or {}), MAX_ENTITIES))
        self._problems = self._noted_problems()

        # From the weakest evidence to the strongest, each of these may overwrite the one before.
        self._entities: dict[str, Entity] = {}
        self._learn_from_events()
        self._learn_from_arguments()
        self._learn_from_notes()

        end = operation.end
        self._succeeded = end is not None and not end.failed and not end.cancelled
        self.inputs = self._distinct_entities(self._input_ids())
        self.outputs = self._distinct_entities(self._output_ids())
        self._changes = self._stated_changes()
        self._infer_changes_from_registry_steps()

    @property
    def error(self) -> str:
        """This is the error that the subscriber found in the registries, if any."""
        problems = [f"{name}: {problem}" for name, problem in self._problems.items()]
        return self._noted_text("error") or "; ".join(problems)

    @property
    def error_type(self) -> str:
        return self._noted_text("error_type")

    def attributes(self) -> Attributes:
        """Return what may be said about the call at every content level."""
        input_ids = [entity.id for entity in self.inputs]
        output_ids = [entity.id for entity in self.outputs]
        config_ids = self._config_ids()
        attributes: Attributes = {
            names.SIGNATURE: self._signature(),
            names.STRATEGY: self._strategy(),
            names.EXECUTION_ID: self._execution_id(),
            names.INPUT_PATTERN: self._input_pattern().value,
            names.INPUT_IDS: input_ids,
            names.INPUT_TYPES: [entity.type or UNKNOWN for entity in self.inputs],
            names.CONFIG_IDS: config_ids,
            names.OUTPUT_IDS: output_ids,
            names.OUTPUT_TYPES: [entity.type or UNKNOWN for entity in self.outputs],
            names.SIBLING_IDS: output_ids if len(output_ids) > 1 else [],
            names.CREATED_IDS: self._ids_with(EntityChange.CREATION),
            names.MODIFIED_IDS: self._ids_with(EntityChange.MUTATION),
            names.DETACHED_IDS: self._ids_with(EntityChange.DETACHMENT),
        }
        if self._succeeded:
            pattern = output_pattern(self.outputs, set(self._changes.values()), self._whole_inputs())
            attributes[names.OUTPUT_PATTERN] = pattern.value

        known = {name: value for name, value in attributes.items() if value}
        return known | time_spent(self._operation, self.execution, {*input_ids, *config_ids}, set(output_ids))

    def arguments(self) -> Record | None:
        """Return the arguments as they were sent, except that an entity passed as an object is only named."""
        if self._arguments is None:
            return None
        return {name: self._with_entities_named(value) for name, value in self._arguments.items()}

    def resolutions(self) -> list[Record]:
        """Say how each argument that names an entity was resolved."""
        return [self._resolution(reference) for reference in self._references]

    def results(self) -> list[Record]:
        """Describe each output, with its fields if the log has them."""
        results = []
        for entity in self.outputs:
            result: Record = {"id": entity.id, "type": entity.type or UNKNOWN}
            if entity.data:
                result["fields"] = without_framework_fields(entity.data)
            results.append(result)
        return results

    # The content of the call

    def _resolution(self, reference: Reference) -> Record:
        entity = self._entity(reference.entity_id)
        facts = {
            "name": reference.name,
            "address": reference.address,
            "id": entity.id,
            "type": entity.type,
            "field": reference.path,
            "problem": self._problems.get(reference.name),
        }
        resolution: Record = {key: value for key, value in facts.items() if value}
        if reference.path:
            with suppress(LookupError):  # The log need not have the entity's fields.
                resolution["value"] = _borrowed_value(entity, reference)
        if "problem" in resolution and entity.data:
            resolution["available"] = list(without_framework_fields(entity.data))
        return resolution

    def _with_entities_named(self, value: Any, depth: int = 0) -> Any:
        if is_entity(value):
            entity = self._entity(value["ecs_id"])
            return f"<{entity.type or 'entity'} {entity.id}>"
        if isinstance(value, dict) and depth < MAX_DEPTH:
            return {key: self._with_entities_named(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list) and depth < MAX_DEPTH:
            return [self._with_entities_named(item, depth + 1) for item in value]
        return value

    # Its entities

    def _entity(self, entity_id: str) -> Entity:
        if entity_id not in self._entities:
            self._entities[entity_id] = Entity(entity_id)
        return self._entities[entity_id]

    def _distinct_entities(self, entity_ids: list[str]) -> list[Entity]:
        return [self._entity(entity_id) for entity_id in dict.fromkeys(entity_ids)]

    def _learn_from_events(self) -> None:
        for step in self._steps:
            typed_ids = list(zip(step.texts("input_entity_ids"), step.texts("input_entity_types"), strict=False))
            typed_ids.append((step.text("subject_id"), step.text("subject_type")))
            typed_ids.append((step.text("entity_id"), step.text("entity_type")))
            for entity_id, entity_type in typed_ids:
                if entity_id and entity_type not in ("", _ADDRESS_TYPE):
                    self._entity(entity_id).type = entity_type

    def _learn_from_arguments(self) -> None:
        for reference in self._references:
            if reference.data is not None:
                self._entity(reference.entity_id).data = reference.data

    def _learn_from_notes(self) -> None:
        for notes in self._notes:
            noted_entities = fields.mapping(notes, "entities")
            for entity_id in noted_entities:
                note = fields.mapping(noted_entities, entity_id)
                if fields.text(note, "type") and is_entity(note.get("data")):
                    entity = self._entity(entity_id)
                    entity.type = note["type"]
                    entity.data = note["data"]

    def _input_ids(self) -> list[str]:
        if self._references:
            return [reference.entity_id for reference in self._references]
        return self._own_texts("input_entity_ids")

    def _output_ids(self) -> list[str]:
        if not self._succeeded:
            return []
        ends = [operation.end for operation in self._own if operation.end is not None]
        for end in ends:
            for key in OUTPUT_KEYS:
                if entity_ids := end.texts(key):
                    return entity_ids
        return []

    def _config_ids(self) -> list[str]:
        entity_ids = []
        for step in self._steps:
            entity_ids += step.texts("config_entity_id")
            entity_ids += step.texts("config_entity_ids")
        return list(dict.fromkeys(entity_ids))

    def _whole_inputs(self) -> list[Entity]:
        """Return the inputs that the function received whole, and did not only borrow fields from."""
        if not self._references:
            return self.inputs
        whole_ids = {reference.entity_id for reference in self._references if not reference.path}
        return [entity for entity in self.inputs if entity.id in whole_ids]

    def _input_pattern(self) -> InputPattern:
        if self._arguments is not None:
            return input_pattern(self._references)
        types = self._own_texts("input_entity_types")
        if not types or _ADDRESS_TYPE in types:  # Without the arguments, nothing says whether an address named a field.
            return InputPattern.UNKNOWN
        return input_pattern([Reference("", entity.id) for entity in self.inputs])

    # Where its outputs came from

    def _stated_changes(self) -> dict[str, EntityChange]:
        """Return the change of each output by its id, as lineages show it, or else as the events state it."""
        parts: list[Entity] = []
        for entity in self.inputs:
            parts += islice(entity.parts(), MAX_ENTITIES)
        changes = {output.id: change_by_lineage(output, self.inputs, parts) for output in self.outputs}

        for key, change in _CHANGE_BY_FIELD.items():
            for entity_id in self._own_texts(key):
                if changes.get(entity_id) is EntityChange.UNKNOWN:
                    changes[entity_id] = change
        return changes

    def _infer_changes_from_registry_steps(self) -> None:
        """Settle unknown changes by what the registry did after the call.

        The registry promotes a new or a detached entity to a root. It gives a mutated input a new id instead.
        """
        promoted_ids = self._subjects_of(TRANSITION)
        versioned_ids = self._subjects_of(VERSIONING)
        unknown = [output for output in self.outputs if self._changes[output.id] is EntityChange.UNKNOWN]

        # If the contents of all inputs are known, a detached entity would have been found among them.
        if all(entity.data for entity in self.inputs):
            for output in unknown:
                if output.id in promoted_ids:
                    self._changes[output.id] = EntityChange.CREATION

        new_versions = [output for output in unknown if output.id not in promoted_ids]
        old_versions = [given for given in self.inputs if given.id in versioned_ids and given.id not in self._changes]
        if len(new_versions) != len(old_versions):
            return
        for output in new_versions:
            self._changes[output.id] = EntityChange.MUTATION
        if len(new_versions) == 1 and not new_versions[0].type:
            new_versions[0].type = old_versions[0].type

    def _subjects_of(self, step_name: str) -> set[str]:
        return {step.text("subject_id") for step in self._steps if step.name == step_name}

    def _ids_with(self, change: EntityChange) -> list[str]:
        return [output.id for output in self.outputs if self._changes[output.id] is change]

    # Single facts from its events and notes

    def _signature(self) -> str:
        signature = self._noted_text("signature")
        return tidy_signature(signature) if signature else ""

    def _strategy(self) -> str:
        for step in self._steps:
            if strategy := step.text("detected_strategy"):
                return strategy
        return ""

    def _execution_id(self) -> str:
        if stated_ids := self._own_texts("execution_record_id", "execution_id"):
            return stated_ids[0]
        for step in self._steps:
            if step.text("subject_type") == EXECUTION_RECORD:
                return step.text("subject_id")
        return ""

    def _own_texts(self, *keys: str) -> list[str]:
        """Return the items of the first of these fields that the tool call has, or else the execution."""
        for operation in self._own:
            for key in keys:
                if texts := operation.texts(key):
                    return texts
        return []

    def _noted_text(self, key: str) -> str:
        for notes in self._notes:
            if text := fields.text(notes, key):
                return text
        return ""

    def _noted_problems(self) -> dict[str, str]:
        """Return why addresses could not be resolved, by the name of their argument."""
        for notes in self._notes:
            if problems := fields.mapping(notes, "problems"):
                return {name: problem for name, problem in problems.items() if isinstance(problem, str)}
        return {}


def _execution_of(operation: EntityOperation) -> EntityOperation | None:
    for candidate in (operation, *operation.children):
        if candidate.name == EXECUTION:
            return candidate
    return None


def _arguments_of(operation: EntityOperation) -> Record | None:
    """Return the arguments as they were sent. None means that they are not known, which differs from having none."""
    if operation.start is None:
        return None
    arguments = operation.start.data.get("raw_parameters")
    return arguments if isinstance(arguments, dict) else None


def _borrowed_value(entity: Entity, reference: Reference) -> Any:
    """Return the field that a reference borrows, or raise LookupError."""
    value = value_at(entity.data, reference.path)
    # The value is stored under the key `value`, where the content policy could no longer tell a secret by its name.
    field_names = [*reference.name.split("."), *reference.path.split(".")]
    if any(names_a_secret(name) for name in field_names):
        return MASK
    return without_framework_fields(value, depth=1)
