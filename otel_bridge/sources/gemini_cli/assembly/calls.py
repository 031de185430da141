"""This module makes the spans of tool calls, and of their waits for a person.

The calls of one response form a batch. The CLI records them together when the slowest has ended, with that one time.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from otel_bridge.assembly.builder import (
    AgentRun,
    Anchor,
    EndStatus,
    ToolExecution,
    ToolNature,
    WaitClues,
    add_inferred_wait,
)
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.input_digests import input_digest
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import ids
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.gemini_cli.assembly import tools
from otel_bridge.sources.gemini_cli.assembly.hook_events import CallKey
from otel_bridge.sources.gemini_cli.assembly.hook_runs import HookRuns
from otel_bridge.sources.gemini_cli.assembly.outcomes import NEVER_ASKED, REJECTED, result_of
from otel_bridge.sources.gemini_cli.assembly.records import ToolCall
from otel_bridge.sources.gemini_cli.assembly.scope import SessionScope

# Nobody answers faster. A batch that is shorter has no wait, and its time is near enough to that of each call.
_SHORT_BATCH = SECOND


class RecordedCall(msgspec.Struct, gc=False):
    """This is the latest record of a call, with the times between which it ran."""

    span_id: bytes
    record: ToolCall
    location: Location
    start_ns: int
    end_ns: int = 0

    def arguments(self) -> dict[str, Any]:
        arguments = load(self.record.args)
        return arguments if isinstance(arguments, dict) else {}


class SubagentOwner(Protocol):
    """This holds the subagents that calls may have started."""

    def finish_for(self, run: AgentRun, call: RecordedCall, status: EndStatus) -> int | None:
        """Finish the subagent of a call under it, and return when that ended. Return None if the call has none."""


class ToolCalls:
    """Makes the spans of the calls of one session."""

    def __init__(self, scope: SessionScope, hook_runs: HookRuns, subagents: SubagentOwner) -> None:
        self._scope = scope
        self._hook_runs = hook_runs
        self._subagents = subagents

    def add_batch(self, run: AgentRun, batch: Sequence[RecordedCall]) -> list[EndStatus]:
        """Make the spans of calls that were recorded together, and return how each ended."""
        return [self._add(run, call, batch) for call in batch]

    def _add(self, run: AgentRun, call: RecordedCall, batch: Sequence[RecordedCall]) -> EndStatus:
        record = call.record
        result = result_of(record)
        execution = ToolExecution(
            call.span_id,
            call.start_ns,
            call.end_ns,
            _timing_in(batch, call),
            result.status,
            name=record.name or "unknown",
            call_id=record.id,
            arguments=record.args,
            result=result.value,
        )
        arguments = call.arguments() if record.name in tools.DESCRIBED_BY_ARGUMENTS else {}
        tools.describe(execution, arguments, result.exit_code)
        if self._scope.builder.keeps_summaries:
            execution.summary = text(arguments or call.arguments(), *tools.SUMMARY_FIELDS)
        if tools.may_spawn(record.name):
            self._add_subagent(run, call, execution, is_alone=len(batch) == 1)

        clues = None
        if self._scope.hooks.has_tool_events:
            clues = self._use_hooks(run, call, execution, batch)
        run.add_tool_call(execution)
        may_show_wait = record.name in tools.NATURES or result.status.error_type == REJECTED
        if clues is not None or (may_show_wait and call.end_ns - call.start_ns >= _SHORT_BATCH):
            self._add_wait(run, execution, clues)
        return result.status

    def _add_subagent(self, run: AgentRun, call: RecordedCall, execution: ToolExecution, *, is_alone: bool) -> None:
        ended_ns = self._subagents.finish_for(run, call, execution.status)
        if ended_ns is None:
            return
        execution.timing = Timing.INFERRED
        if not is_alone or ended_ns > execution.end_ns:
            execution.end_ns = ended_ns

    def _use_hooks(
        self, run: AgentRun, call: RecordedCall, execution: ToolExecution, batch: Sequence[RecordedCall]
    ) -> WaitClues | None:
        """Give a call the times of its hooks, and return what they tell of its wait."""
        hooks = self._scope.hooks
        key = CallKey(call.record.name, input_digest(call.arguments()))
        latest_ns = max(call.end_ns, execution.end_ns)
        self._hook_runs.place_under_call(Anchor(run, call.span_id), key, call.start_ns, latest_ns)
        times = hooks.take_call(key, call.start_ns, latest_ns)
        if not times.start_ns:
            return None

        execution.start_ns = times.start_ns
        if times.end_ns:
            execution.end_ns = times.end_ns
            execution.timing = Timing.MEASURED
            execution.is_guess = times.is_guess
        has_namesake = sum(other.record.name == execution.name for other in batch) > 1
        command = execution.command if has_namesake else ""
        asked_ns = hooks.take_request(execution.name, command, execution.start_ns, execution.end_ns)
        return WaitClues(was_asked=bool(asked_ns), ready_ns=asked_ns)

    def _add_wait(self, run: AgentRun, execution: ToolExecution, clues: WaitClues | None) -> None:
        has_hooks = clues is not None
        clues = clues or WaitClues()
        clues.nature = tools.NATURES.get(execution.name, ToolNature.OTHER)
        if execution.status.error_type == REJECTED:
            clues.was_asked = True
        elif execution.status.error_type in NEVER_ASKED:
            clues.was_asked = False
        span_id = ids.span_id("wait", execution.span_id.hex())
        if add_inferred_wait(run, execution, span_id, clues) is None and has_hooks:
            # An import knows less, and may infer a wait that there was not.
            self._scope.builder.out.superseded.append(span_id)


def _timing_in(batch: Sequence[RecordedCall], call: RecordedCall) -> Timing:
    """Tell whether the time of a batch is also that of this call."""
    if call.end_ns <= call.start_ns:
        return Timing.UNKNOWN
    if len(batch) == 1 or call.end_ns - call.start_ns < _SHORT_BATCH:
        return Timing.INFERRED
    slow = [each for each in batch if each.record.name not in tools.LIGHT_TOOLS]
    return Timing.INFERRED if len(slow) == 1 and slow[0] is call else Timing.UNKNOWN


def was_cancelled(status: EndStatus) -> bool:
    """Say whether a person stopped or refused a call."""
    return status.outcome is Outcome.INTERRUPTED or status.error_type == REJECTED
