"""This module says where a call's time went.

The function itself emits no event. It runs in the gap between the phases that prepare it and those that handle its
result, so that gap is an upper bound of its time.
"""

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
from otel_bridge.sources.entity_events.assembly.operations import EntityOperation

_TRANSACTION = "transactional_execution"
_PREPARATION = "input_preparation"
_UNPACKING = "result_unpacking"
_PHASES_BEFORE = (STRATEGY_DETECTION, _PREPARATION, "config_entity_creation", "entity_isolation")
_PHASES_AFTER = ("semantic_analysis", _UNPACKING, "execution_finalization", "execution_finalisation")


def time_spent(
    call: EntityOperation, execution: EntityOperation | None, input_ids: Collection[str], output_ids: Collection[str]
) -> Attributes:
    """Return the attributes for those phases of a call that can be timed. The inputs include config entities."""
    if execution is None:
        if call.failed and not call.children:  # It failed while its arguments were being resolved.
            return {names.RESOLUTION_MS: _ms_between(call.start_ns, call.end_ns)}
        return {}

    phases = list(_phases(execution))
    if not phases or execution.start is None or any(phase.lacks_end or phase.is_placeholder for phase in phases):
        return {}

    function_start_ns = execution.start_ns
    function_end_ns = None if execution.end is None else execution.end_ns
    for phase in phases:
        if _follows_function(phase, input_ids, output_ids):
            function_end_ns = phase.start_ns
            break
        if _precedes_function(phase, input_ids):
            function_start_ns = max(function_start_ns, phase.end_ns)

    attributes: Attributes = {names.RESOLUTION_MS: _ms_between(call.start_ns, function_start_ns)}
    if function_end_ns is not None:
        attributes[names.FUNCTION_EXECUTION_MS] = _ms_between(function_start_ns, function_end_ns)

    unpacking_ns = [phase.end_ns - phase.start_ns for phase in phases if phase.name == _UNPACKING]
    if unpacking_ns:
        attributes[names.UNPACKING_MS] = milliseconds(sum(unpacking_ns))
    return attributes


def _phases(execution: EntityOperation) -> Iterator[EntityOperation]:
    """Yield the phases of an execution in order. One that encloses the function is replaced by those inside it."""
    stack = list(reversed(execution.children))
    while stack:
        operation = stack.pop()
        if _encloses_function(operation):
            stack.extend(reversed(operation.children))
        else:
            yield operation


def _encloses_function(phase: EntityOperation) -> bool:
    if phase.name == _PREPARATION:
        return phase.lacks_end or any(child.name == _TRANSACTION for child in phase.children)
    return phase.name == _TRANSACTION


def _precedes_function(phase: EntityOperation, input_ids: Collection[str]) -> bool:
    if phase.name in _PHASES_BEFORE:
        return True
    if phase.text("subject_type").endswith("InputEntity"):  # The framework bundles the arguments into such an entity.
        return True
    return phase.name != VERSIONING and phase.text("subject_id") in input_ids


def _follows_function(phase: EntityOperation, input_ids: Collection[str], output_ids: Collection[str]) -> bool:
    if phase.name in _PHASES_AFTER or phase.text("subject_type") == EXECUTION_RECORD:
        return True
    if phase.name == TRANSITION:  # An output is being registered.
        return phase.text("subject_id") in output_ids
    if phase.name == VERSIONING:  # A mutated input is getting its new id.
        return phase.text("subject_id") in input_ids
    return False


def _ms_between(start_ns: int, end_ns: int) -> float:
    return milliseconds(max(end_ns - start_ns, 0))
