"""These functions classify a call by its arguments and by the lineages of its entities.

The framework has labels of its own for this, but they are wrong when arguments are addresses.
"""

from collections.abc import Collection, Sequence
from enum import Enum

from otel_bridge.model.call_patterns import InputPattern, OutputPattern
from otel_bridge.sources.entity_events.assembly.entities import Entity, Reference


class EntityChange(Enum):
    """This says where an output entity came from."""

    MUTATION = "mutation"  # It is a new version of an input.
    CREATION = "creation"  # It did not exist before.
    DETACHMENT = "detachment"  # It was a part of an input.
    UNKNOWN = "unknown"


def input_pattern(references: Sequence[Reference]) -> InputPattern:
    """Classify a call by how many entities it takes whole, and from how many it borrows fields."""
    whole = {reference.entity_id for reference in references if not reference.path}
    borrowed_from = {reference.entity_id for reference in references if reference.path}
    if whole and borrowed_from:
        return InputPattern.ENTITY_AND_FIELDS
    if whole:
        return InputPattern.ONE_ENTITY if len(whole) == 1 else InputPattern.SEVERAL_ENTITIES
    if borrowed_from:
        return InputPattern.FIELDS_OF_ONE if len(borrowed_from) == 1 else InputPattern.FIELDS_OF_SEVERAL
    return InputPattern.NO_ENTITY


def change_by_lineage(output: Entity, inputs: Collection[Entity], parts: Collection[Entity]) -> EntityChange:
    """Say where an output came from, as far as lineages show it. `parts` are the entities inside the inputs."""
    if any(output.is_version_of(entity) for entity in inputs):
        return EntityChange.MUTATION
    if any(output.is_version_of(entity) for entity in parts):
        return EntityChange.DETACHMENT
    if output.lineage_id and all(entity.lineage_id for entity in inputs):
        return EntityChange.CREATION
    return EntityChange.UNKNOWN


def output_pattern(
    outputs: Sequence[Entity], changes: set[EntityChange], whole_inputs: Sequence[Entity]
) -> OutputPattern:
    """Classify a call by its outputs, and the kinds of change among them."""
    if not outputs:
        return OutputPattern.NO_ENTITY
    if EntityChange.UNKNOWN in changes:
        return OutputPattern.UNKNOWN
    if changes == {EntityChange.CREATION}:
        return _creation_pattern(outputs, whole_inputs)
    if changes == {EntityChange.MUTATION}:
        return OutputPattern.MUTATED
    if changes == {EntityChange.MUTATION, EntityChange.CREATION}:
        return OutputPattern.MUTATED_AND_NEW
    if changes == {EntityChange.DETACHMENT}:
        return OutputPattern.DETACHED
    return OutputPattern.MIXED


def _creation_pattern(outputs: Sequence[Entity], whole_inputs: Sequence[Entity]) -> OutputPattern:
    if len(outputs) > 1:
        return OutputPattern.SEVERAL_NEW
    if not whole_inputs:
        return OutputPattern.NEW

    new_type = outputs[0].type
    input_types = {entity.type for entity in whole_inputs}
    if new_type and new_type in input_types:
        return OutputPattern.NEW_OF_SAME_TYPE
    if not new_type or "" in input_types:
        return OutputPattern.UNKNOWN  # A type that is not known could be the same one.
    return OutputPattern.NEW
