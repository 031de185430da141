"""Where a call's time went. The function itself emits no event: it runs in the gap between the phases around it."""

from collections.abc import Collection, Iterator

from otel_bridge.assembly.streaming import milliseconds
from otel_bridge.model import names
from otel_bridge.model.span import Attributes
from otel_bridge.sources.entity_events.assembly.events import (
    EXECUTION_RECORD,
    STRATEGY_DETECTION,
    TRANSITION,
    VERSIONING,
)
from otel_bridge.sources.entity_events.assembly.trees import Node

_TRANSACTION = "transactional_execution"
_PREPARATION = "input_preparation"
_UNPACKING = "result_unpacking"
_BEFORE = (STRATEGY_DETECTION, _PREPARATION, "config_entity_creation", "entity_isolation")
_AFTER = ("semantic_analysis", _UNPACKING, "execution_finalization", "execution_finalisation")


def time_spent(call: Node, execution: Node | None, inputs: Collection[str], outputs: Collection[str]) -> Attributes:
    """`inputs` are the ids of input and config entities."""
    if execution is None:
        return {names.RESOLUTION_MS: _ms(call.end_ns - call.start_ns)} if call.failed and not call.children else {}
    phases = list(_phases(execution))
    if not phases or execution.start is None or any(phase.is_open or not phase.events for phase in phases):
        return {}
    after = (index for index, phase in enumerate(phases) if _follows_function(phase, inputs, outputs))
    first_after = next(after, len(phases))
    before = [phase for phase in phases[:first_after] if _precedes_function(phase, inputs)]
    began_ns = max([execution.start_ns, *(phase.end_ns for phase in before)])
    spent: Attributes = {names.RESOLUTION_MS: _ms(began_ns - call.start_ns)}
    if first_after < len(phases):
        spent[names.FUNCTION_EXECUTION_MS] = _ms(phases[first_after].start_ns - began_ns)
    elif execution.end is not None:
        spent[names.FUNCTION_EXECUTION_MS] = _ms(execution.end_ns - began_ns)
    if unpacking := [phase.end_ns - phase.start_ns for phase in phases if phase.name == _UNPACKING]:
        spent[names.UNPACKING_MS] = _ms(sum(unpacking))
    return spent


def _phases(execution: Node) -> Iterator[Node]:
    """Side by side, without those that enclose the function."""
    stack = execution.children[::-1]
    while stack:
        node = stack.pop()
        encloses = node.name == _PREPARATION and (node.is_open or any(c.name == _TRANSACTION for c in node.children))
        if encloses or node.name == _TRANSACTION:
            stack += reversed(node.children)
        else:
            yield node


def _precedes_function(phase: Node, inputs: Collection[str]) -> bool:
    is_bundle = phase.text("subject_type").endswith("InputEntity")
    return phase.name in _BEFORE or is_bundle or (phase.name != VERSIONING and phase.text("subject_id") in inputs)


def _follows_function(phase: Node, inputs: Collection[str], outputs: Collection[str]) -> bool:
    subject = phase.text("subject_id")
    return (
        phase.name in _AFTER
        or phase.text("subject_type") == EXECUTION_RECORD
        or (phase.name == TRANSITION and subject in outputs)
        or (phase.name == VERSIONING and subject in inputs)
    )


def _ms(nanoseconds: int) -> float:
    return milliseconds(max(nanoseconds, 0))
