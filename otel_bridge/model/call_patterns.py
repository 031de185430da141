"""This module names the ways in which a function takes and returns entities."""

from enum import StrEnum

UNKNOWN = "unknown"


class InputPattern(StrEnum):
    """An input pattern says whether a function was given whole entities, fields of them, or both."""

    FIELDS_OF_ONE = "fields_of_one"
    FIELDS_OF_SEVERAL = "fields_of_several"
    ONE_ENTITY = "one_entity"
    ENTITY_AND_FIELDS = "entity_and_fields"
    SEVERAL_ENTITIES = "several_entities"
    NO_ENTITY = "no_entity"
    UNKNOWN = UNKNOWN


class OutputPattern(StrEnum):
    """An output pattern says how the entities that a function returned relate to those that it was given."""

    MUTATED = "mutated"
    MUTATED_AND_NEW = "mutated_and_new"
    NEW_OF_SAME_TYPE = "new_of_same_type"
    SEVERAL_NEW = "several_new"
    NEW = "new"
    DETACHED = "detached"
    MIXED = "mixed"
    NO_ENTITY = "no_entity"
    UNKNOWN = UNKNOWN
