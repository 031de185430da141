"""This module infers how long a tool call waited for a person, where the agent does not record the wait.

A source gathers what its format says about a call in `WaitClues`. The first of these rules that fits decides:

1. A tool that only asks a question, or for approval, waits for as long as it runs.
2. A tool that states when it began, or how long it ran, waited until it began.
3. A call that a person refused waited until its end.
4. A quick tool, such as an edit, does not take minutes. If its call did, it waited until its end.
5. If nobody was asked, and the call still took far longer than its tool can run, the machine was idle for the rest.
"""

from enum import IntEnum, auto

import msgspec

from otel_bridge.assembly.builder.operations import INTERRUPTED, SUCCESS, EndStatus, Operation, ToolExecution
from otel_bridge.assembly.builder.runs import AgentRun
from otel_bridge.model import names
from otel_bridge.model.span import IDLE, Outcome, Span, Timing
from otel_bridge.model.times import MILLISECOND, SECOND


class ToolNature(IntEnum):
    """The nature of a tool says what the length of its calls can mean. An IntEnum is the quickest to look up."""

    QUESTION = auto()  # It only asks a person for an answer.
    APPROVAL = auto()  # It only asks a person for a yes or a no, as for a plan.
    QUICK = auto()  # It reads or writes one file, or a list in memory.
    SEARCH = auto()  # It searches local files.
    OTHER = auto()  # It can take any time.


_SUBJECTS = {ToolNature.QUESTION: "input", ToolNature.APPROVAL: "approval"}
# Of 300 real edits, writes and reads for which nobody was asked, none took 2 seconds. The rest is room for an editor's
# diagnostics and for hooks that leave no record. A search of a large tree can take a minute.
_LONGEST_RUN = {ToolNature.QUICK: 10 * SECOND, ToolNature.SEARCH: 60 * SECOND}
# A shorter delay before a tool begins can be the agent's own, as when it starts a shell.
_SHORTEST_WAIT = 5 * SECOND
_LONGEST_HOOK = 60 * SECOND  # This is the usual timeout of a hook.
_SHORTEST_IDLE = 600 * SECOND  # Neither a hook that leaves no record nor a busy machine explains this much.


class WaitClues(msgspec.Struct, gc=False):
    """These clues tell a call's wait from its work. Each time is 0 where it is not known."""

    nature: ToolNature = ToolNature.OTHER
    was_asked: bool | None = None  # This is set where the agent says whether it asked a person for permission.
    ready_ns: int = 0  # Until then the call was held up by something else, such as a hook.
    began_ns: int = 0  # The tool itself was running by then.
    ran_ms: float | None = None  # The tool states that it ran for this long.
    done_ns: int = 0  # The tool was over by then, although its result came later.
    timeout_ns: int = 0  # The tool is stopped after this long.
    has_untimed_hook: bool = False  # A hook ran within the call, and nothing says for how long.

    @property
    def only_asks(self) -> bool:
        """Say whether the tool does nothing but wait for a person."""
        return self.nature in _SUBJECTS

    def note_held_up(self, until_ns: int) -> None:
        """Take evidence that something other than a person kept the tool from starting before this time."""
        self.ready_ns = max(self.ready_ns, until_ns)

    def note_running(self, time_ns: int) -> None:
        """Take evidence that the tool itself was running at this time."""
        self.began_ns = min(self.began_ns or time_ns, time_ns)

    def note_done(self, time_ns: int) -> None:
        """Take evidence that the tool was over at this time."""
        self.done_ns = min(self.done_ns or time_ns, time_ns)


def add_inferred_wait(run: AgentRun, call: ToolExecution, span_id: bytes, clues: WaitClues) -> Span | None:
    """Make the span of a call's wait, if the clues show one. The call's own span may have been made before."""
    still_asks = clues.only_asks and call.status.outcome is Outcome.UNFINISHED
    if (call.timing is Timing.UNKNOWN and not still_asks) or run.builder.times_are_unknown:
        return None
    end_ns = min(call.end_ns, clues.done_ns or call.end_ns)
    wait = Operation(span_id, max(call.start_ns, clues.ready_ns), end_ns, status=_status_of_whole_wait(call))
    if clues.only_asks:
        wait.timing = call.timing
        if clues.nature is ToolNature.APPROVAL and call.status.outcome is Outcome.OK:
            wait.attributes = {names.APPROVAL_GRANTED: True}
        elif clues.nature is ToolNature.QUESTION and call.status.outcome is Outcome.DENIED:
            wait.status = INTERRUPTED  # To dismiss a question is not to answer it with no.
        return run.add_wait(wait, call, _SUBJECTS[clues.nature])

    idle = _idle_wait(wait, clues)
    if clues.was_asked is not False and _fit_permission_wait(wait, clues):
        return run.add_wait(wait, call)
    return run.add_wait(idle, call, IDLE) if idle else None


def _idle_wait(whole: Operation, clues: WaitClues) -> Operation | None:
    """Return the part of a call that lies beyond the longest that its tool can run, if that part is long."""
    longest_ns = clues.timeout_ns or _LONGEST_RUN.get(clues.nature)
    if longest_ns is None:
        return None
    start_ns = whole.start_ns + longest_ns
    if whole.end_ns - start_ns < _SHORTEST_IDLE:
        return None
    return Operation(whole.span_id, start_ns, whole.end_ns)


def _fit_permission_wait(wait: Operation, clues: WaitClues) -> bool:
    """Cut a wait that covers its whole call down to the time for permission. Return False if there was none."""
    if clues.ran_ms is not None:
        clues.note_running(wait.end_ns - int(clues.ran_ms * MILLISECOND))
    if clues.began_ns:
        wait.end_ns = clues.began_ns
        wait.status = SUCCESS
        return bool(clues.was_asked) or wait.end_ns - wait.start_ns >= _SHORTEST_WAIT

    if not clues.was_asked:
        unexplained_ns = wait.end_ns - wait.start_ns - (_LONGEST_HOOK if clues.has_untimed_hook else 0)
        return clues.nature in _LONGEST_RUN and unexplained_ns >= _LONGEST_RUN[clues.nature]
    if clues.nature is not ToolNature.QUICK and wait.status.outcome is not Outcome.DENIED:
        wait.timing = Timing.UNKNOWN  # The call ran, but nothing says from when.
    return True


def _status_of_whole_wait(call: ToolExecution) -> EndStatus:
    """Tell how a wait that lasts to the end of its call ended. A tool that failed had been allowed to run."""
    outcome = call.status.outcome
    return SUCCESS if outcome is Outcome.ERROR else EndStatus(outcome)
