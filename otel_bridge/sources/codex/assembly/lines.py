"""This module picks out the lines of a rollout that can change a span, and gives each its time."""

from collections.abc import Iterable, Iterator

from otel_bridge.assembly.assembler import Output
from otel_bridge.model.findings import Location
from otel_bridge.model.times import MICROSECOND, parse_time
from otel_bridge.sources.codex.assembly.records import Line, Payload
from otel_bridge.sources.codex.assembly.thread import HANDLERS, Handler, Thread

# This is a time, a thread, and the other arguments of its `feed`. A plain tuple is the fastest.
TimedLine = tuple[int, Thread, Line, Payload, Handler, Location]

# These types of line or payload repeat another record, or hold settings and context.
_IGNORED = frozenset(
    {
        "additional_tools",
        "agent_message",
        "agent_reasoning",
        "agent_reasoning_raw_content",
        "compaction",
        "context_compacted",
        "entered_review_mode",
        "exited_review_mode",
        "ghost_snapshot",
        "inter_agent_communication_metadata",
        "sub_agent_activity",
        "thread_goal_updated",
        "thread_name_updated",
        "thread_rolled_back",
        "thread_settings_applied",
        "web_search_end",
        "world_state",
    }
)
# Codex's migration makes up turns for a file that had none. Without them, it gives the same spans as before.
_MADE_UP_TURN = "rollout-"
_TURN_BOUNDS = ("task_started", "task_complete")
_IGNORED_ITEMS = frozenset({"Reasoning", "AgentMessage", "Plan"})


def timed_lines(lines: Iterable[tuple[Line, int]], thread: Thread, path: str, out: Output) -> Iterator[TimedLine]:
    """Yield the lines that matter. A line without a time gets that of the one before."""
    time_ns = thread.last_ns or thread.state.header.start_ns
    for line, number in lines:
        payload = line.payload
        if payload is None or (payload.item is not None and payload.item.type in _IGNORED_ITEMS):
            continue
        if payload.role not in (None, "assistant"):
            continue  # It is injected context, or repeats the record of a prompt.
        if payload.type in _TURN_BOUNDS and (payload.turn_id or "").startswith(_MADE_UP_TURN):
            continue
        handler = HANDLERS.get((line.type, payload.type))
        if handler is None:
            kind = payload.type or line.type
            if kind not in _IGNORED:
                out.skipped[kind] += 1
            continue
        location = Location(path, number)
        if parsed := parse_time(line.timestamp):
            time_ns = parsed
        else:
            out.report_if_unreadable_time(line.timestamp, location)
        yield time_ns, thread, line, payload, handler, location


def timed_bare_items(
    items: Iterable[tuple[Payload, int]], thread: Thread, path: str, out: Output
) -> Iterator[TimedLine]:
    """Yield the items of the oldest format. They have no times, so they get ones that only keep their order."""
    header = thread.state.header
    line = Line("response_item")
    time_ns = header.start_ns
    for payload, number in items:
        if handler := HANDLERS.get((line.type, payload.type)):
            time_ns += MICROSECOND
            yield time_ns, thread, line, payload, handler, Location(path, number)
        elif payload.type:
            out.skipped[payload.type] += 1
        elif payload.id == header.thread_id:
            time_ns = header.start_ns
