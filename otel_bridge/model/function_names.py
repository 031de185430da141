"""The attribute names of function calls and of entity events, and the words that their values use."""

from enum import StrEnum

# Standard names
CODE_FUNCTION = "code.function.name"
EXCEPTION = "exception"  # a span event, with the next three
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
EXCEPTION_STACKTRACE = "exception.stacktrace"

# Calls. Arguments, result and inputs are content.
SIGNATURE = "otel_bridge.function.signature"
ARGUMENTS = "otel_bridge.function.arguments"
RESULT = "otel_bridge.function.result"
INPUTS = "otel_bridge.function.inputs"
STRATEGY = "otel_bridge.function.strategy"
INPUT_PATTERN = "otel_bridge.function.input_pattern"
OUTPUT_PATTERN = "otel_bridge.function.output_pattern"
EXECUTION_ID = "otel_bridge.function.execution_id"
RESOLUTION_MS = "otel_bridge.function.resolution_ms"
EXECUTION_MS = "otel_bridge.function.execution_ms"
UNPACKING_MS = "otel_bridge.function.unpacking_ms"

# Entity events
EVENT_ID = "otel_bridge.event.id"
ENTITY_ID = "otel_bridge.entity.id"
ENTITY_TYPE = "otel_bridge.entity.type"
INPUT_IDS = "otel_bridge.entity.input_ids"
INPUT_TYPES = "otel_bridge.entity.input_types"
OUTPUT_IDS = "otel_bridge.entity.output_ids"
OUTPUT_TYPES = "otel_bridge.entity.output_types"
CREATED_IDS = "otel_bridge.entity.created_ids"
MODIFIED_IDS = "otel_bridge.entity.modified_ids"
DETACHED_IDS = "otel_bridge.entity.detached_ids"
SIBLING_IDS = "otel_bridge.entity.sibling_ids"
CONFIG_IDS = "otel_bridge.entity.config_ids"

UNKNOWN = "unknown"


class InputPattern(StrEnum):
    FIELDS_OF_ONE = "fields_of_one"
    FIELDS_OF_SEVERAL = "fields_of_several"
    ONE_ENTITY = "one_entity"
    ENTITY_AND_FIELDS = "entity_and_fields"
    SEVERAL_ENTITIES = "several_entities"
    NO_ENTITY = "no_entity"
    UNKNOWN = UNKNOWN


class OutputPattern(StrEnum):
    MUTATED = "mutated"
    MUTATED_AND_NEW = "mutated_and_new"
    NEW_OF_SAME_TYPE = "new_of_same_type"
    SEVERAL_NEW = "several_new"
    NEW = "new"
    DETACHED = "detached"
    MIXED = "mixed"
    NO_ENTITY = "no_entity"
    UNKNOWN = UNKNOWN
