"""Turns a tree of operations into spans."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from otel_bridge.model import ids, names
from otel_bridge.model.span import GUESS, Kind, Outcome, Span, Timing, base_attributes, span_name
from otel_bridge.privacy.level import Level
from otel_bridge.sources.entity_events.assembly.calls import Call
from otel_bridge.sources.entity_events.assembly.events import EXECUTION
from otel_bridge.sources.entity_events.assembly.trees import Node

SOURCE = "entity-events"


class Made(NamedTuple):
    node: Node
    span: Span
    call: Call | None  # if the span is the outermost of a call


def span_id_of(event_id: str) -> bytes:
    return ids.span_id(SOURCE, event_id)


def make_spans(top: Node, trace_id: bytes, parent_id: bytes, level: Level) -> Iterator[Made]:
    """Parents first."""
    stack: list[tuple[Node, bytes, Call | None, int | None]] = [(top, parent_id, None, None)]
    while stack:
        node, parent_id, call, failed_at_ns = stack.pop()  # `call` encloses the node, and so does what failed
        is_execution = call is not None and node is call.execution
        is_call = not is_execution and (node.is_tool_call or node.name == EXECUTION)
        call = Call(node) if is_call else call
        span = _span(node, trace_id, parent_id, call, failed_at_ns)
        if call is not None and (is_call or is_execution):
            span.attributes |= call.attributes()
            if is_call and level is not Level.NONE:
                _add_content(span, call, level)
        yield Made(node, span, call if is_call else None)
        if node.end is not None:
            failed_at_ns = node.end_ns if node.failed else None
        stack += [(child, span.span_id, call, failed_at_ns) for child in reversed(node.children)]


def _span(node: Node, trace_id: bytes, parent_id: bytes, call: Call | None, failed_at_ns: int | None) -> Span:
    kind, subject = _identify(node)
    end_ns = node.end_ns
    outcome = Outcome.OK
    timing = Timing.MEASURED
    error = node.text("error") or node.text("error_message")
    error_type = node.text("error_type")
    if node.is_open:
        # An exception leaves no end event on its way up. It can have passed no later than the failure around it.
        has_failed = failed_at_ns is not None or (call is not None and bool(call.error))
        outcome = Outcome.ERROR if has_failed else Outcome.UNFINISHED
        timing = Timing.UNKNOWN if failed_at_ns is None else Timing.INFERRED
        end_ns = max(end_ns, failed_at_ns or 0)
    elif node.end is None:
        timing = Timing.UNKNOWN
    else:
        outcome = Outcome.ERROR if node.failed else Outcome.INTERRUPTED if node.end.cancelled else Outcome.OK
        if node.start is None:
            timing = Timing.UNKNOWN if node.end.duration_ns is None else Timing.INFERRED
    if outcome is Outcome.ERROR and call is not None:
        error = error or call.error
        error_type = error_type or call.error_type
    attributes = base_attributes(
        kind, outcome, timing, error_type if error_type.replace(".", "").isidentifier() else ""
    )
    if not node.events:
        del attributes[names.OUTCOME]  # nothing is known of it
    attributes[names.EVENT_ID] = node.id
    if kind is Kind.TOOL:
        attributes[names.TOOL_NAME] = subject
    if (node.guessed and node.end is not None) or (not node.events and parent_id):
        attributes[names.MATCH] = GUESS
    for name, key in ((names.ENTITY_ID, "subject_id"), (names.ENTITY_TYPE, "subject_type")):
        if value := node.text(key):
            attributes[name] = value
    if strategy := node.text("detected_strategy"):
        attributes[names.STRATEGY] = strategy
    name = span_name(kind, subject)
    span = Span(trace_id, span_id_of(node.id), parent_id, name, node.start_ns, end_ns, attributes, SOURCE)
    span.summary = node.text("subject_type")
    span.error = error if span.failed else ""
    return span


def _identify(node: Node) -> tuple[Kind, str]:
    if node.is_tool_call:
        return Kind.TOOL, node.text("function_name") or node.name
    if node.family.startswith("agent."):
        return Kind.TOOL, node.name.removeprefix("agent.")
    if node.name == EXECUTION:
        return Kind.FUNCTION, node.text("function_name") or node.name
    return Kind.STEP, node.name


def _add_content(span: Span, call: Call, level: Level) -> None:
    span.summary = ", ".join(f"{each.type or 'entity'}|{each.id[:8]}" for each in call.inputs)
    if level is Level.FULL:
        is_tool = span.kind == Kind.TOOL
        content: dict[str, Any] = {
            names.TOOL_ARGUMENTS if is_tool else names.ARGUMENTS: call.arguments(),
            names.INPUTS: call.resolutions() or None,
            names.TOOL_RESULT if is_tool else names.RESULT: call.results() or None,
        }
        span.content = content
