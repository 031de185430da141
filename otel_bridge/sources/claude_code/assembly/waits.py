"""This module finds the time for which Claude Code's tool calls waited for a person.

Transcripts do not mark that time, so this gathers the clues from which the span builder infers it. A call's wait is
held back until the model answers again, because the hooks that delayed a result are recorded after that result.
"""

import re
from typing import NamedTuple

from otel_bridge.assembly.builder import SUCCESS, ToolExecution, ToolNature, add_inferred_wait
from otel_bridge.assembly.fields import number, text
from otel_bridge.model import ids
from otel_bridge.model.span import Outcome
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.claude_code.assembly.calls import REFUSED_WITHOUT_ASKING, PendingCall
from otel_bridge.sources.claude_code.assembly.plans import PLAN_TOOL
from otel_bridge.sources.claude_code.assembly.rows import AgentProgress, PermissionDecision, TranscriptRow, load_object
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_common.tools import SHELL_TOOLS, SPAWNING_TOOLS

_FILE_TOOLS = ("Edit", "MultiEdit", "Write", "Read", "NotebookEdit", "NotebookRead", "LS")
_BOOKKEEPING_TOOLS = ("TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "EnterPlanMode")
_NATURES = {
    "AskUserQuestion": ToolNature.QUESTION,
    PLAN_TOOL: ToolNature.APPROVAL,
    "exit_plan_mode": ToolNature.APPROVAL,  # This is its name in version 1.0.
    "Grep": ToolNature.SEARCH,
    "Glob": ToolNature.SEARCH,
    **dict.fromkeys(_FILE_TOOLS + _BOOKKEEPING_TOOLS, ToolNature.QUICK),
}
_SKILL_LOADED = b'"Launching skill'  # Any other skill has run a subagent.
_NEVER_ASKED = (*REFUSED_WITHOUT_ASKING, "invalid_input", "unknown_tool")
_MODES_THAT_NEVER_ASK = ("bypassPermissions", "dontAsk")
_SHELL_PROGRESS = ("bash_progress", "powershell_progress")
# Whenever these versions write progress rows, they write them for shell commands too.
_VERSIONS_WITH_PROGRESS = re.compile(r"2\.1\.[1-4]?\d")
# A command is stopped after the first time, unless it asks for another. Users can raise that, but rarely beyond the
# second. Of 1,373 real commands with progress rows, none ran beyond the time that it asked for, or else the first.
_USUAL_TIMEOUT = 120 * SECOND
_RAISED_TIMEOUT = 600 * SECOND
_TIME_TO_STOP = 10 * SECOND
# These never need a raised timeout.
_SHORT_PROGRAM = r"\s*(?:cat|ls|mkdir|touch|head|tail -n?\s*\d+|wc|pwd|echo|git (?:status|add|diff|log))\b[^;&|\n]*"
_SHORT_COMMAND = re.compile(rf"{_SHORT_PROGRAM}(?:(?:&&|\|\|?){_SHORT_PROGRAM})*")
# A fetch that failed, or is a subagent's, states no duration. No real one that does took more than 10 seconds.
_LONGEST_FETCH = 60 * SECOND
# Nobody answers faster. This spares most calls all further work, and those that are refused along with another.
_FASTEST_ANSWER = SECOND


class _EndedCall(NamedTuple):
    """This is a call that has its result, and whose wait has not been decided."""

    call: PendingCall
    execution: ToolExecution


class CallWaits:
    """This makes the spans of one agent's finished calls, and of their waits."""

    def __init__(self, scope: SessionScope) -> None:
        self.ended: dict[str, _EndedCall] = {}
        self._scope = scope
        self._rejected_plan: _EndedCall | None = None
        self._version_with_shell_progress: str | None = None

    def note_version(self, progress_row: TranscriptRow) -> None:
        """Take any progress row of the main agent, as a sign that its shell commands have such rows too."""
        if _VERSIONS_WITH_PROGRESS.fullmatch(progress_row.version or ""):
            self._version_with_shell_progress = progress_row.version

    def save(self) -> dict[str, str | None]:
        """Return what earlier rounds have shown about the waits of later ones."""
        return {"shell_progress": self._version_with_shell_progress, "permission_mode": self._scope.permission_mode}

    def restore(self, saved: dict[str, str | None]) -> None:
        self._version_with_shell_progress = saved.get("shell_progress")
        self._scope.permission_mode = saved.get("permission_mode") or ""

    def add_progress(self, call: PendingCall, row: TranscriptRow, progress: AgentProgress, time_ns: int) -> None:
        """Take a progress row, which shows that a tool was running. It can be written after the result."""
        if progress.type in _SHELL_PROGRESS:
            self._version_with_shell_progress = row.version
        elapsed_ms = progress.elapsed_time_ms or (progress.elapsed_time_seconds or 0) * 1000
        if 0 <= elapsed_ms * MILLISECOND < time_ns:
            call.clues.note_running(time_ns - int(elapsed_ms * MILLISECOND))

    def add_call(self, call: PendingCall, execution: ToolExecution, row: TranscriptRow | None) -> None:
        """Make the span of a finished call. `row` holds its result, if it has one."""
        call.clues.nature = _NATURES.get(call.name, ToolNature.OTHER)
        if call.name.startswith("mcp__"):
            self._scope.hooks.elicitations.add_waits(call.run, execution)
        if self._may_have_waited(call, execution, row):
            self._gather_clues(call, execution, row)
            ended = _EndedCall(call, execution)
            self.ended[call.key] = ended
            if call.name == PLAN_TOOL and execution.status.error_type == "rejected" and self._rejected_plan is None:
                self._rejected_plan = ended  # It may yet turn out to have been accepted.
                return
        call.run.add_tool_call(execution)

    def accept_plan_if_handed_over(self) -> bool:
        """Correct the last plan's outcome if a new session carries it out, and say so. Call this as the turn ends."""
        if self._rejected_plan is None:
            return False
        call, execution = self._rejected_plan
        was_accepted = self._scope.plans.was_accepted(text(call.arguments, "plan"), execution.end_ns)
        if was_accepted:
            execution.status = SUCCESS
        return was_accepted

    def flush(self) -> None:
        """Make the spans that were held back, since no more clues will come."""
        if self._rejected_plan is not None:
            self._rejected_plan.call.run.add_tool_call(self._rejected_plan.execution)
            self._rejected_plan = None
        for call, execution in self.ended.values():
            if call.clues.began_ns and execution.status.error_type == "rejected":
                call.clues.was_asked = None  # The tool was stopped as it ran, which is recorded as a rejection.
            add_inferred_wait(call.run, execution, ids.span_id("wait", call.key), call.clues)
        self.ended.clear()

    def _may_have_waited(self, call: PendingCall, execution: ToolExecution, row: TranscriptRow | None) -> bool:
        """Say whether the call can have a wait that no hook has measured."""
        if execution.status.error_type in _NEVER_ASKED:
            return False
        if call.clues.only_asks:
            execution.wait = None  # Claude Code asks questions through its permission dialog.
            return execution.status.outcome is not Outcome.ERROR
        if execution.wait is not None:
            return False
        if execution.end_ns - execution.start_ns >= _FASTEST_ANSWER:
            return True
        return row is not None and row.permission_decision is not None and _person_allowed(row.permission_decision)

    def _gather_clues(self, call: PendingCall, execution: ToolExecution, row: TranscriptRow | None) -> None:
        clues = call.clues
        if call.approved_ns:
            clues.note_running(call.approved_ns)
        if row is not None:
            self._read_result(call, execution, row)
        times = self._scope.hooks.calls.get(call.hook_id)
        if times is not None:
            clues.note_held_up(max(times.ready_ns, times.asked_ns))
            if times.execution_ms is not None:
                clues.ran_ms = times.execution_ms
        clues.was_asked = self._was_asked(call, execution, row)

    def _read_result(self, call: PendingCall, execution: ToolExecution, row: TranscriptRow) -> None:
        """Take what a result says about the time for which its tool ran."""
        clues = call.clues
        if call.name in SHELL_TOOLS:
            # Versions that write progress rows do so for every command that runs for two seconds.
            if row.version and row.version == self._version_with_shell_progress:
                clues.nature = ToolNature.QUICK
            _note_timeout(call, execution)
        elif call.name == "Skill" and bytes(execution.result).startswith(_SKILL_LOADED):
            clues.nature = ToolNature.QUICK
        if not call.name.startswith("mcp__"):  # A server's result can hold the duration of anything.
            clues.ran_ms = _stated_duration_ms(row)
        if (
            call.name == "WebFetch"
            and clues.ran_ms is None
            and execution.end_ns - execution.start_ns > 2 * _LONGEST_FETCH
        ):
            clues.timeout_ns = _LONGEST_FETCH
            clues.note_running(execution.end_ns - _LONGEST_FETCH)

    def _was_asked(self, call: PendingCall, execution: ToolExecution, row: TranscriptRow | None) -> bool | None:
        """Tell whether a person was asked for permission, or return None if nothing says so."""
        if execution.status.error_type == "rejected":
            return None if call.name in SPAWNING_TOOLS else True  # Most subagents are stopped in these words.
        if row is not None and row.permission_decision is not None and row.permission_decision.source:
            return _person_allowed(row.permission_decision)
        hooks = self._scope.hooks
        if hooks.reports_permission_requests and call.hook_id in hooks.calls:
            return False
        return False if self._scope.permission_mode in _MODES_THAT_NEVER_ASK else None


def _note_timeout(call: PendingCall, execution: ToolExecution) -> None:
    """Note how long a shell command can run. If its call took longer, it cannot have begun at once."""
    clues = call.clues
    stated_ms = number(call.arguments, "timeout")
    is_short = bool(_SHORT_COMMAND.fullmatch(text(call.arguments, "command")))
    if stated_ms is not None and 0 < stated_ms * MILLISECOND < execution.end_ns:
        clues.timeout_ns = int(stated_ms * MILLISECOND)
        longest_ns = clues.timeout_ns
    else:
        clues.timeout_ns = _USUAL_TIMEOUT
        longest_ns = _USUAL_TIMEOUT if is_short else _RAISED_TIMEOUT

    if execution.end_ns - execution.start_ns <= longest_ns + _TIME_TO_STOP:
        return
    if is_short:
        clues.nature = ToolNature.QUICK
    elif clues.nature is not ToolNature.QUICK:
        clues.note_running(execution.end_ns - clues.timeout_ns)


def _person_allowed(decision: PermissionDecision) -> bool:
    """Say whether a person decided just now. A rule in the user's settings has such a source too."""
    return decision.source in ("user_temporary", "user_permanent") and decision.reason_type is None


def _stated_duration_ms(row: TranscriptRow) -> float | None:
    if b"uration" not in bytes(row.tool_use_result):
        return None  # This saves decoding a result, which can hold a whole file.
    result = load_object(row.tool_use_result)
    seconds = number(result, "durationSeconds")
    if seconds is not None:
        return seconds * 1000
    return number(result, "durationMs" if "durationMs" in result else "totalDurationMs")
