"""These functions sum a call up in one line each: what the function received, what flowed through it, its pattern."""

from typing import Any

from otel_bridge.model import names
from otel_bridge.model.call_patterns import InputPattern, OutputPattern
from otel_bridge.model.span import Outcome
from otel_bridge.views.detail.calls import CallFacts, resolved_entity
from otel_bridge.views.detail.values import ValueFormatter
from otel_bridge.views.text import counted, short_id

_PATTERN_WORDS: dict[str, str] = {
    InputPattern.FIELDS_OF_ONE: "fields borrowed from one entity",
    InputPattern.FIELDS_OF_SEVERAL: "fields borrowed from several entities",
    InputPattern.ONE_ENTITY: "one whole entity",
    InputPattern.ENTITY_AND_FIELDS: "an entity plus borrowed fields",
    InputPattern.SEVERAL_ENTITIES: "several whole entities",
    OutputPattern.MUTATED: "the same entity mutated",
    OutputPattern.MUTATED_AND_NEW: "mutated plus new entities",
    OutputPattern.NEW_OF_SAME_TYPE: "a new entity of the same type",
    OutputPattern.SEVERAL_NEW: "several new entities",
    OutputPattern.NEW: "a new entity",
    OutputPattern.DETACHED: "an entity detached",
}
_MAX_DEPTH = 20  # The source looks no deeper for addresses.


def resolved_call(call: CallFacts, values: ValueFormatter) -> str:
    """Write the call as the function received it, with each address replaced by what it named.

    The line is empty if it would only repeat the arguments as they were sent, or if the function cannot have run.
    """
    may_have_run = call.span.outcome != Outcome.ERROR or names.FUNCTION_EXECUTION_MS in call.span.attributes
    if not (may_have_run and call.resolutions and isinstance(call.arguments, dict)):
        return ""

    arguments = []
    for name, value in call.arguments.items():
        arguments.append(f"{name}={_resolved_value(call, values, name, value)}")
    return f"{call.name}({', '.join(arguments)})"


def flow_line(call: CallFacts, values: ValueFormatter) -> str:
    """Write the call as `[inputs] ---> [function] ---> [outputs]`."""
    function = call.name
    if execution_id := call.text(names.EXECUTION_ID):
        function += f"|exec-{short_id(execution_id)}"

    parts = [", ".join(_inputs(call)), function, ", ".join(_outputs(call))]
    return " ---> ".join(f"[{values.shortened(part)}]" for part in parts)


def pattern_line(call: CallFacts, arrow: str) -> str:
    """Say in words how the call took and returned entities. The line is empty for a call of another source."""
    descriptions = []
    for attribute in (names.INPUT_PATTERN, names.OUTPUT_PATTERN):
        if pattern := call.text(attribute):
            descriptions.append(_PATTERN_WORDS.get(pattern, pattern.replace("_", " ")))
    return f" {arrow} ".join(descriptions)


def _resolved_value(call: CallFacts, values: ValueFormatter, name: str, value: Any, depth: int = 0) -> str:
    resolution = call.resolutions.get(name)
    if resolution is not None:
        if "value" in resolution:
            return values.inline(resolution["value"])
        entity = resolved_entity(resolution).short_name
        return f"{entity}.{resolution['field']}" if "field" in resolution else entity

    if depth >= _MAX_DEPTH or not call.has_entities_inside(name):
        return values.inline(value)

    items = []
    if isinstance(value, list):
        for index, item in enumerate(value):
            items.append(_resolved_value(call, values, f"{name}[{index}]", item, depth + 1))
        return "[" + ", ".join(items) + "]"
    if isinstance(value, dict):
        for key, item in value.items():
            resolved = _resolved_value(call, values, f"{name}.{key}", item, depth + 1)
            items.append(f'"{key}": {resolved}')
        return "{" + ", ".join(items) + "}"
    return values.inline(value)


def _inputs(call: CallFacts) -> list[str]:
    """List the entities that went in, and then the names of the plain arguments."""
    if call.span.failed and any("problem" in resolution for resolution in call.resolutions.values()):
        return []  # An address could not be resolved, so nothing reached the function.

    inputs = [entity.short_name for entity in call.inputs]
    if not isinstance(call.arguments, dict):
        return inputs or [_size_in_words(call.arguments)]

    for name in call.arguments:
        if name not in call.resolutions and not call.has_entities_inside(name):
            inputs.append(name)
    return inputs


def _outputs(call: CallFacts) -> list[str]:
    if call.span.failed:
        return [f"ERROR: {call.error_type}" if call.error_type else "ERROR"]
    if call.span.outcome != Outcome.OK:
        return [call.span.outcome or "?"]
    if call.outputs:
        return [f"{entity.short_name} {entity.change.mark}".rstrip() for entity in call.outputs]
    return [_size_in_words(call.result)]


def _size_in_words(value: Any) -> str:
    if value is None:
        return "not recorded"
    if isinstance(value, dict):
        return counted(len(value), "field")
    if isinstance(value, list):
        return counted(len(value), "item")

    text = str(value).rstrip("\n")
    if not text:
        return "empty"
    return counted(text.count("\n") + 1, "line")
