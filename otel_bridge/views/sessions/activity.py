"""An activity is what a running session is doing just now."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.paths import PathShortener
from otel_bridge.views.text import name_subject
from otel_bridge.views.traces import Trace


class State(StrEnum):
    """These are the states of a running session. Of several at once, the first is the one to tell."""

    PERMISSION = "permission"
    APPROVAL = "approval"
    INPUT = "input"
    HOOK = "hook"
    TOOL = "tool"
    COMPACTION = "compaction"
    MODEL = "model"

    @property
    def needs_a_person(self) -> bool:
        return self in (State.PERMISSION, State.APPROVAL, State.INPUT)


_STATE_BY_KIND: dict[str, State] = {
    Kind.TOOL: State.TOOL,
    Kind.FUNCTION: State.TOOL,
    Kind.HOOK: State.HOOK,
    Kind.COMPACTION: State.COMPACTION,
}


class Activity(NamedTuple):
    """Says what is going on, and since when. Its text comes from the input, and is not escaped."""

    state: State
    since_ns: int | None  # This is None in a log without times.
    name: str  # This names the tool or the hook, if there is one.
    summary: str
    subagent: str  # This names the subagent that does it, if it is not the main agent.
    span: Span
    others: int = 0  # This many other things are going on beside it.


def activity_of(traces: Iterable[Trace], now_ns: int) -> Activity | None:
    """Return what matters most among all that is running: a wait for a person, or else what has run for longest."""
    activities = [activity for trace in traces if trace.may_be_running(now_ns) for activity in _activities(trace)]
    if not activities:
        return None
    order = list(State)
    first = min(activities, key=lambda activity: (order.index(activity.state), activity.since_ns or 0))
    return first._replace(others=len(activities) - 1)


def _activities(trace: Trace) -> Iterator[Activity]:
    """Yield an activity for each running span below which nothing runs."""
    children = trace.children()
    has_times = trace.has_times
    paths = PathShortener(trace.root.directory)
    for span in trace.spans.values():
        below = children.get(span.span_id, [])
        if span.outcome != Outcome.RUNNING or any(map(_holds_up_its_parent, below)):
            continue

        state = _state_of(span)
        # An agent with nothing open waits for its model, and a tool began when the wait for permission was over.
        finished = [child.end_ns for child in below if names.BACKGROUND not in child.attributes]
        since_ns = max([span.start_ns, *finished])
        subject = trace.spans.get(span.parent_id, span) if span.kind == Kind.WAIT else span
        is_named = subject.kind in (Kind.TOOL, Kind.FUNCTION, Kind.HOOK)
        yield Activity(
            state,
            since_ns if has_times else None,
            name=name_subject(subject) if is_named else "",
            summary=paths.shorten(str(subject.attributes.get(names.SUMMARY, ""))) if is_named else "",
            subagent=_subagent_of(span, trace),
            span=span,
        )


def _holds_up_its_parent(span: Span) -> bool:
    return span.outcome == Outcome.RUNNING and names.BACKGROUND not in span.attributes


def _state_of(span: Span) -> State:
    if span.kind != Kind.WAIT:
        return _STATE_BY_KIND.get(span.kind, State.MODEL)
    awaited = name_subject(span)
    return State(awaited) if awaited in (State.PERMISSION, State.APPROVAL) else State.INPUT


def _subagent_of(span: Span, trace: Trace) -> str:
    """Name the nearest subagent at or above a span."""
    # The bound ends the search in a damaged file, whose spans can be each other's parents.
    for _ in trace.spans:
        if span.kind == Kind.AGENT:
            return name_subject(span) or "subagent"
        if span.parent_id not in trace.spans:
            break
        span = trace.spans[span.parent_id]
    return ""
