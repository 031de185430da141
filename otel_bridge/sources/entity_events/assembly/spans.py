"""This module turns a tree of operations into spans."""

from typing import NamedTuple

from otel_bridge.model import ids, names
from otel_bridge.model.span import FUNCTION_TOOL, GUESS, Kind, Outcome, Span, Timing, base_attributes, span_name
from otel_bridge.privacy.level import Level
from otel_bridge.sources.entity_events.assembly.calls import EntityCall
from otel_bridge.sources.entity_events.assembly.events import EXECUTION
from otel_bridge.sources.entity_events.assembly.operations import EntityOperation

SERVICE = "entity-events"  # Trace and span ids are derived from this name, so it must not change.

_FIELD_BY_ATTRIBUTE = {
    names.ENTITY_ID: "subject_id",
    names.ENTITY_TYPE: "subject_type",
    names.STRATEGY: "detected_strategy",
}


class OperationSpan(NamedTuple):
    """This is an operation together with the span that was made from it."""

    operation: EntityOperation
    span: Span
    call: EntityCall | None  # Only the outermost span of a call has it.


class _Surroundings(NamedTuple):
    """This is what an operation takes over from those above it."""

    parent_span_id: bytes
    call: EntityCall | None = None  # This is the innermost call around the operation.
    failed_at_ns: int | None = None  # This is set if the nearest operation above that has an end failed.


def make_spans(top: EntityOperation, trace_id: bytes, parent_span_id: bytes, level: Level) -> list[OperationSpan]:
    """Make a span of each operation in a tree, parents first."""
    made = []
    stack = [(top, _Surroundings(parent_span_id))]
    while stack:
        operation, around = stack.pop()
        # A tool call and the execution under it are one call. Both spans describe it, and the outer has its content.
        is_execution = around.call is not None and operation is around.call.execution
        new_call = None
        if operation.is_call and not is_execution:
            new_call = EntityCall(operation)
            around = around._replace(call=new_call)

        span = _make_span(operation, trace_id, around)
        if around.call is not None and operation.is_call:
            span.attributes |= around.call.attributes()
        if new_call is not None:
            _add_content(span, new_call, level)
        made.append(OperationSpan(operation, span, new_call))

        failed_at_ns = around.failed_at_ns
        if operation.end is not None:
            failed_at_ns = operation.end_ns if operation.failed else None
        inside = _Surroundings(span.span_id, around.call, failed_at_ns)
        stack.extend((child, inside) for child in reversed(operation.children))
    return made


def _make_span(operation: EntityOperation, trace_id: bytes, around: _Surroundings) -> Span:
    kind, subject = _kind_and_subject(operation)
    outcome = _outcome(operation, around)

    error = operation.text("error") or operation.text("error_message")
    error_type = operation.text("error_type")
    if outcome is Outcome.ERROR and around.call is not None:
        error = error or around.call.error
        error_type = error_type or around.call.error_type
    # The error type leaves the machine at every content level, so it must be a name and not free text.
    if not error_type.replace(".", "").isidentifier():
        error_type = ""

    attributes = base_attributes(kind, outcome, _timing(operation, around), error_type)
    if operation.is_placeholder:
        del attributes[names.OUTCOME]  # Nothing is known about how it went.
    attributes[names.EVENT_ID] = operation.id
    if kind is Kind.TOOL:
        attributes[names.TOOL_NAME] = subject
        attributes[names.TOOL_TYPE] = FUNCTION_TOOL
    if _rests_on_a_guess(operation, around):
        attributes[names.MATCH] = GUESS
    for attribute, key in _FIELD_BY_ATTRIBUTE.items():
        if value := operation.text(key):
            attributes[attribute] = value

    # An exception leaves no end event on its way up. It can have passed no later than the failure around it.
    end_ns = operation.end_ns
    if operation.lacks_end and around.failed_at_ns is not None:
        end_ns = max(end_ns, around.failed_at_ns)

    return Span(
        trace_id=trace_id,
        span_id=ids.span_id(SERVICE, operation.id),
        parent_id=around.parent_span_id,
        name=span_name(kind, subject),
        start_ns=operation.start_ns,
        end_ns=end_ns,
        attributes=attributes,
        service=SERVICE,
        summary=operation.text("subject_type"),
        error=error if names.ERROR_TYPE in attributes else "",
    )


def _kind_and_subject(operation: EntityOperation) -> tuple[Kind, str]:
    if operation.is_tool_call:
        return Kind.TOOL, operation.text("function_name") or operation.name
    if operation.family.startswith("agent."):
        return Kind.TOOL, operation.name.removeprefix("agent.")
    if operation.name == EXECUTION:
        return Kind.FUNCTION, operation.text("function_name") or operation.name
    return Kind.STEP, operation.name


def _outcome(operation: EntityOperation, around: _Surroundings) -> Outcome:
    if operation.lacks_end:
        call_has_error = around.call is not None and bool(around.call.error)
        if around.failed_at_ns is not None or call_has_error:
            return Outcome.ERROR
        return Outcome.UNFINISHED
    if operation.failed:
        return Outcome.ERROR
    if operation.end is not None and operation.end.cancelled:
        return Outcome.INTERRUPTED
    return Outcome.OK


def _timing(operation: EntityOperation, around: _Surroundings) -> Timing:
    if operation.end is None:
        ends_with_failure = operation.lacks_end and around.failed_at_ns is not None
        return Timing.INFERRED if ends_with_failure else Timing.UNKNOWN
    if operation.start is None:
        return Timing.UNKNOWN if operation.end.duration_ns is None else Timing.INFERRED
    return Timing.MEASURED


def _rests_on_a_guess(operation: EntityOperation, around: _Surroundings) -> bool:
    if operation.is_placeholder:
        return bool(around.parent_span_id)  # Its real parent is not known, only its root.
    return operation.is_guess and operation.end is not None


def _add_content(span: Span, call: EntityCall, level: Level) -> None:
    """Add as much of a call's content as the content policy could let out at this level."""
    if level is Level.NONE:
        return
    span.summary = ", ".join(entity.short_name for entity in call.inputs)
    if level is not Level.FULL:
        return

    is_tool = span.kind == Kind.TOOL
    arguments_name = names.TOOL_ARGUMENTS if is_tool else names.ARGUMENTS
    result_name = names.TOOL_RESULT if is_tool else names.RESULT
    span.content = {
        arguments_name: call.arguments(),
        names.INPUTS: call.resolutions() or None,
        result_name: call.results() or None,
    }
