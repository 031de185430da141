"""This module makes the tool calls of a turn.

A call has up to three records. The model's *call* begins it. Codex's *item* says when and how it ended. The *output* is
what the model is told. Outputs are written in the order of the calls, so only items show when parallel calls ended.
"""

from typing import Any

import msgspec

from otel_bridge.assembly.builder import (
    SUCCESS,
    AgentRun,
    Anchor,
    Effect,
    EndStatus,
    ToolExecution,
    ToolNature,
    WaitClues,
    add_inferred_wait,
)
from otel_bridge.assembly.fields import identifier, text
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.span import Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.codex.assembly import tools
from otel_bridge.sources.codex.assembly.hook_facts import TurnFacts
from otel_bridge.sources.codex.assembly.items import SUBAGENT_ACTIVITY, TimedItem, call_of_item, subagents_of
from otel_bridge.sources.codex.assembly.outputs import ToolOutput, status_of_item
from otel_bridge.sources.codex.assembly.scripts import Script
from otel_bridge.sources.codex.assembly.state import SessionState, ThreadState
from otel_bridge.sources.codex.assembly.subagents import Launch

# Where nobody was asked, an item is at most 30 ms longer than its execution.
_SHORTEST_APPROVAL = SECOND
_SHORTEST_QUEUEING = SECOND  # A call that begins this long after it was made has waited for another.
_WRITTEN_TOGETHER = 50 * MILLISECOND  # Outputs that were held back follow each other within 15 ms.
_AWAITED_ITEMS_KEPT = 64  # Codex keeps this many commands running.
_MAY_NEED_APPROVAL = tools.SHELL_TOOLS | {tools.PATCH}
_REPEAT_ATTRIBUTES = (names.REPEAT_OF, names.SAME_RESULTS, names.FAILURES_IN_A_ROW)


class PendingCall(msgspec.Struct, eq=False):
    """This is a call without an output."""

    call: ToolExecution
    location: Location
    is_alone: bool  # No other call was open at the same time.
    item: TimedItem | None = None
    script: Script | None = None
    launch: Launch | None = None


class ToolCalls:
    """Holds the open tool calls of one turn."""

    def __init__(self, session: SessionState, thread: ThreadState, facts: TurnFacts, turn_id: str) -> None:
        self.open: list[PendingCall] = []
        self._session = session
        self._builder = session.builder
        self._thread = thread
        self._facts = facts
        self._turn_id = turn_id
        self._last_output_ns = 0
        self._last_item_end_ns = 0
        self._running_commands: dict[str, str] = {}  # These have outlived their calls. The key is Codex's id.

    def begin(self, run: AgentRun, call_id: str, name: str, arguments: Any, time_ns: int, location: Location) -> None:
        """Take a call that the model has made."""
        span_id = self._thread.span_id(call_id, time_ns)
        twins = [pending.call for pending in self.open if pending.call.call_id == call_id]
        if twins and all(twin.arguments != arguments for twin in twins):
            span_id = ids.span_id(span_id.hex(), str(len(twins)))
        if not self._builder.claim(span_id):
            self._builder.out.report(Rule.DUPLICATE, location, f"the call {call_id} was recorded before")
            return
        if len(self.open) >= MAX_OPEN_CALLS:
            self._builder.out.report(Rule.OVER_LIMIT, location, "too many calls are open, so the oldest was closed")
            self._close(run, self.open.pop(0), time_ns, EndStatus(Outcome.UNFINISHED))

        call = ToolExecution(span_id, time_ns, time_ns, name=name, call_id=call_id, arguments=arguments)
        for twin in twins:
            twin.is_guess = call.is_guess = True
        pending = PendingCall(call, location, is_alone=not self.open)
        if self.open:
            self.open[-1].is_alone = False
        self.open.append(pending)
        if name == tools.SCRIPT:
            pending.script = self._thread.scripts.begin(Anchor(run, span_id), time_ns, str(arguments))
        elif name in tools.LAUNCHING_TOOLS:
            pending.launch = self._launch(Anchor(run, span_id), call)
        if self._session.has_hooks:
            self._session.calls[call_id] = Anchor(run, span_id)

    def note_item(self, timed: TimedItem) -> bool:
        """Give an item to its call. Return False if no open call has its id."""
        for pending in self.open:
            if pending.call.call_id == timed.item.id and pending.item is None:
                break
        else:
            return False
        pending.item = timed
        if pending.launch is not None and (threads := subagents_of(timed.item)):
            self._session.subagents.link(pending.launch, threads)
        if pending.call.start_ns + _SHORTEST_QUEUEING < self._last_item_end_ns <= timed.start_ns:
            pending.call.start_ns = self._last_item_end_ns
        self._last_item_end_ns = timed.end_ns
        return True

    def end(self, run: AgentRun, call_id: str, output: ToolOutput, time_ns: int) -> bool:
        """Make the span of the call that has this output. Return False if no open call has its id."""
        for pending in self.open:
            if pending.call.call_id == call_id:
                break
        else:
            return False
        self.open.remove(pending)
        call = pending.call
        call.result = output.text
        call.status = _status_of(pending, output)
        is_held_back = time_ns - self._last_output_ns < _WRITTEN_TOGETHER
        self._last_output_ns = time_ns
        self._set_times(pending, output.ran_ms, time_ns, is_held_back=is_held_back)
        if self._thread.header.is_from_hooks and call.name in tools.SHELL_TOOLS:
            call.is_guess = True  # A hook is told no exit code.

        if pending.script is not None:
            pending.script.cell_id = output.cell_id
            if not output.is_running:
                pending.script.end(time_ns)
        elif call.name == tools.WAIT_FOR_SCRIPT and not output.is_running:
            self._thread.scripts.end_cell(identifier(_arguments_of(call), "cell_id"), time_ns)
        if pending.launch is not None:
            self._session.subagents.link(pending.launch, _threads_named_by(call))
        self._add(run, pending, output)
        return True

    def add_output_alone(self, run: AgentRun, call_id: str, output: ToolOutput, time_ns: int) -> None:
        """Make the span of a call of which only the output was recorded."""
        span_id = self._thread.span_id(call_id, time_ns)
        if self._builder.claim(span_id):
            call = ToolExecution(span_id, time_ns, time_ns, Timing.UNKNOWN, output.status, name="unknown")
            call.call_id = call_id
            call.result = output.text
            run.add_tool_call(call)

    def add_item_alone(self, parent: Anchor, timed: TimedItem) -> None:
        """Make the span of a call that the model did not make itself. It goes under its script, if one was running."""
        span_id = self._thread.span_id(timed.item.id, timed.end_ns)
        if not self._builder.claim(span_id):
            return
        call = call_of_item(timed, span_id, with_summary=self._builder.keeps_summaries)
        script, call.is_guess = self._thread.scripts.find(call.start_ns, call.command)
        if script is not None:
            script.has_calls = True
            parent = script.anchor
        call.parent_id = parent.span_id
        span = parent.run.add_tool_call(call)
        if script is not None:
            span.attributes.pop(names.RESULT_BYTES, None)  # The model gets only what the script prints.
        self._add_execution(parent.run, call, span, timed, None)
        if call.name in tools.LAUNCHING_TOOLS:
            self._session.subagents.link(self._launch(Anchor(parent.run, span_id), call), subagents_of(timed.item))
        if self._session.has_hooks:
            self._session.calls[call.call_id] = Anchor(parent.run, span_id)

    def finish(self, run: AgentRun, end_ns: int, status: EndStatus) -> None:
        """End the turn. A call without an item or an output gets this status."""
        for pending in self.open:
            if status.outcome is Outcome.UNFINISHED and pending.item is None:
                message = f"the call {pending.call.call_id} has no output"
                self._builder.out.report(Rule.START_WITHOUT_END, pending.location, message)
            self._close(run, pending, end_ns, status)
        self.open = []
        self._thread.scripts.end_all(end_ns)

    def _close(self, run: AgentRun, pending: PendingCall, end_ns: int, status: EndStatus) -> None:
        call = pending.call
        call.status = status if pending.item is None else status_of_item(pending.item.item, "")
        self._set_times(pending, None, end_ns, is_held_back=False)
        if call.status.outcome is Outcome.UNFINISHED and call.end_ns <= call.start_ns:
            call.timing = Timing.UNKNOWN
        if pending.launch is not None:
            self._session.subagents.link(pending.launch, [])
        self._add(run, pending, ToolOutput("", is_running=True))

    def _launch(self, anchor: Anchor, call: ToolExecution) -> Launch:
        launch = Launch(anchor, call.start_ns, self._turn_id, is_spawn=call.name == tools.SPAWN)
        self._session.subagents.add_launch(launch)
        return launch

    def _set_times(self, pending: PendingCall, ran_ms: float | None, output_ns: int, *, is_held_back: bool) -> None:
        call = pending.call
        call.end_ns = output_ns
        if pending.item is not None and pending.item.item.type != SUBAGENT_ACTIVITY:
            call.end_ns = pending.item.end_ns
            call.timing = Timing.MEASURED
        elif ran_ms is not None and not self._builder.times_are_unknown:
            ran_ns = int(ran_ms * MILLISECOND)
            if is_held_back:
                call.end_ns = min(output_ns, call.start_ns + ran_ns)
            if output_ns - call.start_ns < _WRITTEN_TOGETHER:
                call.start_ns = min(call.start_ns, output_ns - ran_ns)  # The oldest versions write a call at its end.
                call.end_ns = output_ns

    def _add(self, run: AgentRun, pending: PendingCall, output: ToolOutput) -> None:
        call = pending.call
        exit_code = output.exit_code
        if exit_code is None and pending.item is not None:
            exit_code = pending.item.item.exit_code
        tools.describe_call(call, exit_code, with_summary=self._builder.keeps_summaries)
        self._follow_command(call, output)
        if self._builder.keeps_content:
            call.arguments = tools.decoded(call.arguments)
        made_calls = pending.script is not None and pending.script.has_calls
        if made_calls:
            call.effect = Effect.READS  # Each of its calls has stated its own effect.
        if output.is_running:
            call.effect = Effect.POLLS if call.effect is Effect.POLLS else Effect.STARTS_BACKGROUND
        if pending.item is None and (output.is_running or call.status != SUCCESS):
            self._thread.awaited_items.append(call.call_id)
            del self._thread.awaited_items[:-_AWAITED_ITEMS_KEPT]

        span = run.add_tool_call(call)
        if made_calls:
            for name in _REPEAT_ATTRIBUTES:
                span.attributes.pop(name, None)  # Its calls show any repeat.
        # Without an item, the time before an output is a wait only if nothing else can have held it back.
        states_own_time = pending.is_alone and call.name in _MAY_NEED_APPROVAL
        self._add_execution(run, call, span, pending.item, output.ran_ms if states_own_time else None)

    def _follow_command(self, call: ToolExecution, output: ToolOutput) -> None:
        """Remember a command that goes on after its call, and name it on each call that polls it."""
        if call.command and output.process_id:
            self._running_commands[output.process_id] = call.command
        elif call.name == tools.WAIT_FOR_COMMAND:
            arguments = _arguments_of(call)
            command = self._running_commands.get(identifier(arguments, "session_id"))
            if command and not arguments.get("chars"):
                tools.describe_poll(call, command)

    def _add_execution(
        self, run: AgentRun, call: ToolExecution, span: Span, timed: TimedItem | None, stated_ms: float | None
    ) -> None:
        """Tell the time in which a call ran from that in which it waited for a person."""
        clues = WaitClues(tools.NATURES.get(call.name, ToolNature.OTHER), ran_ms=stated_ms)
        if call.call_id in self._facts.asked_calls or call.status.error_type == "rejected":
            clues.was_asked = True
        if timed is not None and timed.item.duration is not None and timed.item.status != "declined":
            clues.ran_ms = timed.item.duration.ms
            span.attributes[names.EXECUTION_MS] = round(clues.ran_ms, 3)
        clues.ready_ns = 0 if timed is None else timed.start_ns
        if timed is not None and timed.start_ns and (clues.ran_ms is not None or call.name == tools.PATCH):
            idle_ns = timed.end_ns - timed.start_ns - (clues.ran_ms or 0) * MILLISECOND
            clues.was_asked = clues.was_asked or idle_ns >= _SHORTEST_APPROVAL
        elif stated_ms is None and not clues.was_asked:
            clues.was_asked = False

        if clues.only_asks or (self._thread.asks_a_person and clues.was_asked is not False):
            add_inferred_wait(run, call, ids.span_id(call.span_id.hex(), "wait"), clues)


def _status_of(pending: PendingCall, output: ToolOutput) -> EndStatus:
    """Tell how a call ended. Its item knows best whether it failed, and its output knows why."""
    if pending.item is not None:
        status = status_of_item(pending.item.item, output.text)
        return status if status == SUCCESS or output.status == SUCCESS else output.status
    is_refusal = pending.call.name in tools.AGENT_TOOLS and output.text[:1] not in ("", "{")
    if is_refusal and output.status == SUCCESS:
        return EndStatus(Outcome.ERROR, "tool_error", output.text)
    return output.status


def _arguments_of(call: ToolExecution) -> dict[str, Any]:
    arguments = tools.decoded(call.arguments)
    return arguments if isinstance(arguments, dict) else {}


def _threads_named_by(call: ToolExecution) -> list[str]:
    """Return the subagent of a call without an item. A spawn has it in its output, and others in their arguments."""
    if call.status != SUCCESS:
        return []
    answer = tools.decoded(call.result)
    thread_id = text(answer, "agent_id") if isinstance(answer, dict) else ""
    thread_id = thread_id or text(_arguments_of(call), "target", "id")
    return [thread_id] if thread_id else []
