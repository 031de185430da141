"""Decides how a run ends, and what becomes of the work that is still open then.

| The run's end                       | Its outcome | Its open work                        |
|-------------------------------------|-------------|--------------------------------------|
| RUN_FINISHED                        | ok          | unfinished, and reported as a fault  |
| RUN_FINISHED with a frontend call   | suspended   | that call suspended, else unfinished |
| RUN_FINISHED with another interrupt | suspended   | suspended                            |
| RUN_FINISHED, cancelled             | interrupted | interrupted                          |
| RUN_ERROR, or the stream failed     | error       | interrupted                          |
| none, or the stream broke off       | unfinished  | unfinished                           |
"""

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import count, label, mapping, sequence, text
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import Attributes, Outcome
from otel_bridge.sources.ag_ui.assembly.calls import ToolCallDraft
from otel_bridge.sources.ag_ui.assembly.events import camel_fields
from otel_bridge.sources.ag_ui.assembly.history import HistoryTracker
from otel_bridge.sources.ag_ui.assembly.messages import MessageDraft
from otel_bridge.sources.ag_ui.assembly.payloads import error_text
from otel_bridge.sources.ag_ui.assembly.request import RunRequest
from otel_bridge.sources.ag_ui.assembly.threads import ConversationThread, InterruptForm, ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.trackers import RunTrackers
from otel_bridge.sources.ag_ui.assembly.tree import EventTime, SpanDraft

_NO_RESULT = "no_result"


class RunEnding:
    """Handles the events that end a run, and holds the outcome that they give it."""

    def __init__(
        self,
        trackers: RunTrackers,
        history: HistoryTracker,
        request: RunRequest,
        thread: ConversationThread,
        threads: ThreadRegistry,
    ) -> None:
        self.has_ended = False
        self.completed: EventTime | None = None  # A stream that only broke off has ended, but has not completed.
        self.outcome = Outcome.UNFINISHED
        self.error_type = ""
        self.error = ""
        self.attributes: Attributes = {}
        self._trackers = trackers
        self._tree = trackers.tree
        self._history = history
        self._request = request
        self._thread = thread
        self._threads = threads

    def on_finished(self, event: Record) -> None:
        self._trackers.tokens.on_run_ended(event)
        if self.completed is not None:
            return
        self.has_ended = True
        self.completed = self._tree.now
        outcome = _read_outcome(event)
        if outcome.get("type") == "cancelled":
            self.outcome = Outcome.INTERRUPTED
            self.attributes[names.RUN_OUTCOME] = "cancelled"
            self.end_open_work(Outcome.INTERRUPTED)
            return
        if outcome.get("type") == "interrupt":
            self._trackers.interrupts.on_outcome(outcome)
        self._finish(pending_call_ids=sequence(outcome, "pendingToolCallIds"))

    def on_error(self, event: Record) -> None:
        """Fail the run, also after RUN_FINISHED. Only the first error counts."""
        self._trackers.tokens.on_run_ended(event)
        if self.outcome is not Outcome.ERROR:
            code = label(event, "code") or label(mapping(event, "error"), "code")
            self._fail(code, error_text(event))

    def on_broke_off(self, details: Record) -> None:
        """Handle our own event that says why a live stream stopped."""
        if status := count(details, "status"):
            self.attributes[names.HTTP_STATUS] = status
        if self.has_ended:
            return
        if details.get("failed"):
            self._fail(label(details, "reason"), text(details, "message"))
        else:
            self.has_ended = True
            self.error_type = label(details, "reason")

    def end_open_work(self, outcome: Outcome) -> None:
        """End every draft that is still open, children before their parents."""
        self._trackers.chunked_by_subagent.clear()
        self._end_messages(outcome)
        self._history.conclude()
        for draft in reversed(list(self._tree.open_drafts)):
            self._report_if_left_open(draft, outcome)
            if isinstance(draft, ToolCallDraft):
                self._trackers.calls.finish_without_result(draft, outcome)
            else:
                self._tree.finish(draft, outcome)

    def _finish(self, pending_call_ids: list[object]) -> None:
        """End a run that has either succeeded or stopped to wait for a person."""
        interrupts = self._trackers.interrupts.unanswered
        # LangGraph raises no exception for a HITL_PROMPT, so that explains none of its failures.
        was_interrupted = any(interrupt.form is not InterruptForm.HITL_PROMPT for interrupt in interrupts)
        self._trackers.graph.decide_failures(was_interrupted=was_interrupted)
        self._end_messages(Outcome.SUSPENDED if interrupts else Outcome.UNFINISHED)
        # The last snapshot may add calls, and calls that are left to the client add to `interrupts`.
        self._history.conclude()
        self._end_calls_without_results(pending_call_ids)
        self._note_calls_that_interrupted()

        self.outcome = Outcome.SUSPENDED if interrupts else Outcome.OK
        # For the protocol, a run that only leaves calls to the client is a success.
        if any(interrupt.form is not InterruptForm.FRONTEND_TOOL for interrupt in interrupts):
            self.attributes[names.RUN_OUTCOME] = "interrupt"
            self.end_open_work(Outcome.SUSPENDED)
        else:
            self.attributes[names.RUN_OUTCOME] = "success"
            self.end_open_work(Outcome.UNFINISHED)
        if interrupts:
            self._thread.interrupts = interrupts
            self._threads.keep_waiting(self._tree.thread_id, self._thread)

    def _fail(self, error_type: str, message: str) -> None:
        self.has_ended = True
        self.completed = self._tree.now
        self.outcome = Outcome.ERROR
        self.error_type = error_type
        self.error = message
        self.attributes[names.RUN_OUTCOME] = "error"
        self._trackers.graph.decide_failures(was_interrupted=False, error=message)
        self._trackers.agno.fail_model_calls(error_type, message)
        self.end_open_work(Outcome.INTERRUPTED)

    def _end_calls_without_results(self, pending_call_ids: list[object]) -> None:
        """Leave each open call to the client or to a later run, unless something shows that its result is missing."""
        calls = self._trackers.calls
        interrupts = self._trackers.interrupts
        is_interrupted = bool(interrupts.unanswered)
        asked_about = {interrupt.call_id for interrupt in interrupts.unanswered}
        # Without any of these, nothing says which tools are the client's.
        must_guess = not (self._request.is_known or is_interrupted or pending_call_ids)
        open_calls = [draft for draft in self._tree.open_drafts if isinstance(draft, ToolCallDraft)]
        for call in open_calls:
            is_frontend = call.key in pending_call_ids or call.subject in self._request.frontend_tools
            # Agno ends a call without a result when it pauses the run, also to have one of its own tools confirmed.
            is_frontend |= self._trackers.agno.is_the_server and _is_ready_to_run(call)
            may_be_frontend = must_guess and _is_ready_to_run(call)
            awaits_client = is_frontend or (may_be_frontend and not self._was_followed_by_text(call))
            if awaits_client and call.key not in asked_about:
                interrupts.add_frontend_call(call)
            if is_frontend or may_be_frontend or is_interrupted:
                calls.finish_without_result(call, Outcome.SUSPENDED)
                self._thread.suspended_calls[call.key] = call.subject
            else:
                self._tree.report(Rule.START_WITHOUT_END, f"tool call {call.key} has no result", call.location)
                calls.finish_without_result(call, Outcome.UNFINISHED, _NO_RESULT)

    def _was_followed_by_text(self, call: ToolCallDraft) -> bool:
        """Tell whether the agent began a message after it wrote a call, and so did not stop to wait for it."""
        stream = call.argument_stream
        if stream is None or stream.end is None:
            return False
        return stream.end.ns < self._trackers.totals.latest_text_start_ns

    def _note_calls_that_interrupted(self) -> None:
        """Hand the calls that raised a LangGraph interrupt to the next run, which will run them again."""
        suspended = self._trackers.graph.suspended_calls
        self._thread.suspended_calls.update(suspended)
        interrupts = self._trackers.interrupts.unanswered
        # With only one of each, it is certain which tool the question is about.
        if len(suspended) == 1 and len(interrupts) == 1 and not interrupts[0].tool:
            interrupts[0].tool = next(iter(suspended.values()))

    def _end_messages(self, outcome: Outcome) -> None:
        self._trackers.reasoning.open_empty_block()
        for draft in list(self._tree.open_drafts):
            if isinstance(draft, MessageDraft):
                self._report_if_left_open(draft, outcome)
                self._trackers.finish_message(draft, outcome)

    def _report_if_left_open(self, draft: SpanDraft, outcome: Outcome) -> None:
        """Report open work in a run that claims to be complete."""
        if outcome is not Outcome.UNFINISHED or self.completed is None:
            return
        name = draft.subject or draft.key
        what = f"{draft.kind} {name}" if name else draft.kind
        self._tree.report(Rule.START_WITHOUT_END, f"{what} is still open at the end of its run", draft.location)


def _read_outcome(event: Record) -> Record:
    """Return the outcome of a RUN_FINISHED event in the form of protocol 1.0."""
    if outcome := camel_fields(event.get("outcome")):
        return outcome
    # A draft of the protocol had the outcome as a word, with one interrupt beside it.
    return {"type": event.get("outcome"), "interrupts": [event.get("interrupt")]}


def _is_ready_to_run(call: ToolCallDraft) -> bool:
    """Tell whether a call is completely written and has not been seen to run."""
    stream = call.argument_stream
    is_written = stream is None or stream.end is not None
    return is_written and not call.has_run
