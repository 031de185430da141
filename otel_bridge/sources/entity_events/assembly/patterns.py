"""Classifies a call by its arguments and its entities' lineages. The framework's own labels are wrong for addresses."""

from collections.abc import Collection, Sequence
from enum import Enum

from otel_bridge.model.call_patterns import InputPattern, OutputPattern
from otel_bridge.sources.entity_events.assembly.entities import Entity, Reference


class Change(Enum):
    MUTATION = "mutation"
    CREATION = "creation"
    DETACHMENT = "detachment"
    UNKNOWN = "unknown"


def input_pattern(references: Sequence[Reference]) -> InputPattern:
    whole = {each.entity_id for each in references if not each.path}
    lenders = {each.entity_id for each in references if each.path}
    if whole and lenders:
        return InputPattern.ENTITY_AND_FIELDS
    if whole:
        return InputPattern.ONE_ENTITY if len(whole) == 1 else InputPattern.SEVERAL_ENTITIES
    if lenders:
        return InputPattern.FIELDS_OF_ONE if len(lenders) == 1 else InputPattern.FIELDS_OF_SEVERAL
    return InputPattern.NO_ENTITY


def change_by_lineage(output: Entity, inputs: Collection[Entity], parts: Collection[Entity]) -> Change:
    """`parts` are the entities inside the inputs."""
    if any(map(output.descends_from, inputs)):
        return Change.MUTATION
    if any(map(output.descends_from, parts)):
        return Change.DETACHMENT
    return Change.CREATION if output.lineage and all(each.lineage for each in inputs) else Change.UNKNOWN


def output_pattern(outputs: Sequence[tuple[Entity, Change]], whole_input_types: Collection[str]) -> OutputPattern:
    """A type that is not known is empty."""
    changes = {change for _, change in outputs}
    if not changes:
        return OutputPattern.NO_ENTITY
    if Change.UNKNOWN in changes:
        return OutputPattern.UNKNOWN
    if changes != {Change.CREATION}:
        return {
            frozenset({Change.MUTATION}): OutputPattern.MUTATED,
            frozenset({Change.MUTATION, Change.CREATION}): OutputPattern.MUTATED_AND_NEW,
            frozenset({Change.DETACHMENT}): OutputPattern.DETACHED,
        }.get(frozenset(changes), OutputPattern.MIXED)
    if len(outputs) > 1:
        return OutputPattern.SEVERAL_NEW
    made = outputs[0][0].type
    if made and made in whole_input_types:
        return OutputPattern.NEW_OF_SAME_TYPE
    return OutputPattern.UNKNOWN if whole_input_types and not (made and all(whole_input_types)) else OutputPattern.NEW
