"""Tracks the questions that a run puts to a person, and makes a span of the wait for each answer.

A run usually ends on its question, and the next request on the thread brings the answer. The question is an event on
the run that asks. The wait is a span in the run that answers.
"""

from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, label, mapping, text
from otel_bridge.assembly.json_values import summary_of
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Kind, Outcome, SpanEvent
from otel_bridge.sources.ag_ui.assembly.approvals import ANSWER_FIELDS, read_approval
from otel_bridge.sources.ag_ui.assembly.calls import RequestedCall, ToolCallDraft, ToolCallTracker
from otel_bridge.sources.ag_ui.assembly.events import camel_objects
from otel_bridge.sources.ag_ui.assembly.payloads import text_of
from otel_bridge.sources.ag_ui.assembly.request import RunRequest
from otel_bridge.sources.ag_ui.assembly.threads import Interrupt, InterruptForm
from otel_bridge.sources.ag_ui.assembly.tree import (
    MAX_RUN_EVENTS_PER_KIND,
    EventTime,
    RunTree,
    SpanDraft,
    without_empty,
)

# A question's text stays in memory until the answer comes. This is ten times what a summary shows.
_CHARACTERS_KEPT = 2000
_ID_FIELDS = ("promptId", "interruptId", "requestId", "id")
# A frontend tool is answered by a tool message. Every other form is answered by resuming the run.
_RESUMABLE_FORMS = (InterruptForm.OUTCOME, InterruptForm.ON_INTERRUPT, InterruptForm.HITL_PROMPT)


class InterruptTracker:
    """Follows the interrupts that one run raises, and those of the run before that it answers."""

    def __init__(self, tree: RunTree, calls: ToolCallTracker, inherited: list[Interrupt]) -> None:
        self.unanswered: list[Interrupt] = []  # This run raised them.
        self._tree = tree
        self._calls = calls
        self._inherited = inherited  # The run before left them unanswered.
        self._earliest: list[Interrupt] = []  # Each of these gets a span event.
        self._count = 0

    def read_answers(self, request: RunRequest) -> None:
        """Make a wait for each answer in the run's request."""
        if request.resume_entries:
            self._read_resume_entries(request.resume_entries)
        elif request.resume_command is not None:
            self._read_resume_command(request.resume_command)
        self._read_tool_messages(request)

    def guess_answers(self) -> None:
        """Take a run whose request is not known for the answer to the run before, because it came next."""
        for interrupt in self._inherited:
            wait = self._add_wait(interrupt, None)
            wait.set_guessed(True)
        self._inherited = []

    def on_custom(self, event: Record) -> None:
        if event.get("name") == InterruptForm.ON_INTERRUPT:
            interrupt_id = identifier(mapping(event, "rawEvent"), "id")
            self._add_interrupt(interrupt_id, InterruptForm.ON_INTERRUPT, event.get("value"))

    def on_prompt(self, event: Record) -> None:
        question = text(event, "prompt", "message", "question")
        interrupt = self._add_interrupt(identifier(event, *_ID_FIELDS), InterruptForm.HITL_PROMPT, question)
        self._read_details(interrupt, event)

    def on_response(self, event: Record) -> None:
        interrupt_id = identifier(event, *_ID_FIELDS)
        forms = (InterruptForm.HITL_PROMPT,)
        interrupt = (
            _pop_matching(self.unanswered, interrupt_id, forms)
            or _pop_matching(self._inherited, interrupt_id, forms)
            or self._unseen_interrupt(interrupt_id, InterruptForm.HITL_PROMPT)
        )
        # The event's own `type` is no part of the answer.
        answer = {key: value for key, value in event.items() if key in ANSWER_FIELDS and key != "type"}
        self._add_wait(interrupt, answer, answered=self._tree.now)
        if call := self._calls.by_id.get(interrupt.call_id):
            call.approved = self._tree.now

    def on_outcome(self, outcome: Record) -> None:
        """Add the interrupts in the outcome of RUN_FINISHED. An outcome that lists none stands for one."""
        for fields in camel_objects(outcome.get("interrupts")) or [{}]:
            interrupt_id = identifier(fields, "id")
            interrupt = self._find_announced(interrupt_id)
            if interrupt is None:
                interrupt = self._add_interrupt(interrupt_id, InterruptForm.OUTCOME, text(fields, "message"))
            interrupt.id = interrupt_id or interrupt.id
            interrupt.form = InterruptForm.OUTCOME
            self._read_details(interrupt, fields)

    def add_frontend_call(self, call: ToolCallDraft) -> None:
        """Count a call that is left to the client as an interrupt."""
        interrupt = self._add_interrupt(call.key, InterruptForm.FRONTEND_TOOL, "")
        interrupt.call_id = call.key
        interrupt.tool = call.subject

    def add_attributes(self, attributes: Attributes) -> None:
        """Add the number of interrupts to the run's attributes."""
        if self._count:
            attributes[names.INTERRUPTS] = self._count

    def span_events(self) -> list[SpanEvent]:
        return [
            SpanEvent(names.INTERRUPT_EVENT, interrupt.asked.ns, _attributes_of(interrupt))
            for interrupt in self._earliest
        ]

    def _read_resume_entries(self, entries: list[Record]) -> None:
        for entry in entries:
            interrupt_id = identifier(entry, "interruptId")
            interrupt = _pop_matching(self._inherited, interrupt_id, _RESUMABLE_FORMS)
            if interrupt is None:
                interrupt = self._unseen_interrupt(interrupt_id, InterruptForm.OUTCOME)
            self._add_wait(interrupt, entry.get("payload"), is_cancelled=entry.get("status") == "cancelled")

    def _read_resume_command(self, command: Any) -> None:
        """Read LangGraph's resume command. It holds an answer for each interrupt's id, or one answer for all."""
        waiting = [interrupt for interrupt in self._inherited if interrupt.form in _RESUMABLE_FORMS]
        self._inherited = [interrupt for interrupt in self._inherited if interrupt.form not in _RESUMABLE_FORMS]
        if not waiting:
            waiting = [self._unseen_interrupt("", InterruptForm.ON_INTERRUPT)]
        answers_by_id = command if type(command) is dict else {}
        named = [interrupt for interrupt in waiting if interrupt.id in answers_by_id]
        for interrupt in named or waiting:
            self._add_wait(interrupt, answers_by_id.get(interrupt.id, command))

    def _read_tool_messages(self, request: RunRequest) -> None:
        """Read the results at the end of the history. Those of calls that were left to the client are answers."""
        for message in reversed(request.tail):
            if message.get("role") != "tool":
                break
            if interrupt := self._pop_interrupt_of_call(identifier(message, "toolCallId"), request):
                self._add_wait(interrupt, text_of(message.get("content")))

    def _pop_interrupt_of_call(self, call_id: str, request: RunRequest) -> Interrupt | None:
        """Return the interrupt that a call's result answers, or None if the call was not left to the client."""
        for interrupt in self._inherited:
            if call_id and interrupt.call_id == call_id:
                self._inherited.remove(interrupt)
                return interrupt
        tool = self._calls.inherited.get(call_id, RequestedCall()).tool
        if tool not in request.frontend_tools or request.is_resume:
            return None
        interrupt = self._unseen_interrupt(call_id, InterruptForm.FRONTEND_TOOL)
        interrupt.call_id = call_id
        interrupt.tool = tool
        return interrupt

    def _find_announced(self, interrupt_id: str) -> Interrupt | None:
        """Return the interrupt that an outcome repeats. LangGraph can give one as an event and again as the outcome."""
        for interrupt in self.unanswered:
            if interrupt_id and interrupt.id:
                if interrupt.id == interrupt_id:
                    return interrupt
            elif interrupt.form is InterruptForm.ON_INTERRUPT:
                return interrupt
        return None

    def _add_interrupt(self, interrupt_id: str, form: InterruptForm, question: object) -> Interrupt:
        tree = self._tree
        interrupt = Interrupt(
            interrupt_id,
            form,
            asked=tree.now,
            run_span_id=tree.root_id,
            has_absolute_time=tree.origin.is_absolute,
            has_precise_time=tree.has_precise_times,
        )
        if tree.keeps_text:
            interrupt.text = summary_of(question)[:_CHARACTERS_KEPT]
        self._count += 1
        self.unanswered.append(interrupt)
        if len(self._earliest) < MAX_RUN_EVENTS_PER_KIND:
            self._earliest.append(interrupt)
        return interrupt

    def _read_details(self, interrupt: Interrupt, fields: Record) -> None:
        """Read why an interrupt was raised, and which call it is about."""
        interrupt.reason = label(fields, "reason")
        interrupt.call_id = identifier(fields, "toolCallId")
        if call := self._calls.by_id.get(interrupt.call_id):
            interrupt.tool = call.subject

    def _unseen_interrupt(self, interrupt_id: str, form: InterruptForm) -> Interrupt:
        """Make a stand-in for an interrupt of which only the answer was seen."""
        return Interrupt(interrupt_id, form, asked=self._tree.now.as_unknown())

    def _add_wait(
        self, interrupt: Interrupt, answer: Any, *, answered: EventTime | None = None, is_cancelled: bool = False
    ) -> SpanDraft:
        """Make the span from a question to its answer. Without `answered`, the answer came with the run's request."""
        tree = self._tree
        granted = None if is_cancelled else read_approval(answer)
        is_approval = granted is not None or _asks_for_approval(interrupt)
        if is_approval and is_cancelled:
            granted = False

        wait = SpanDraft(Kind.WAIT, "approval" if is_approval else "input", "", attributes=_attributes_of(interrupt))
        tree.open(wait)
        wait.summary = interrupt.text
        end = answered or tree.start
        wait.start = self._start_of_wait(interrupt, end)
        # Unless the time of the request is known, the wait includes the server's time to its first event.
        is_end_inferred = answered is None and not tree.origin.requested_ns
        wait.is_inferred = is_end_inferred or not interrupt.has_precise_time
        if granted is not None:
            wait.attributes[names.APPROVAL_GRANTED] = granted
        if granted is False and interrupt.call_id:
            self._calls.denied_ids.add(interrupt.call_id)

        if is_cancelled:
            outcome = Outcome.INTERRUPTED
        elif granted is False:
            outcome = Outcome.DENIED
        else:
            outcome = Outcome.OK
        tree.finish(wait, outcome, end)
        return wait

    def _start_of_wait(self, interrupt: Interrupt, end: EventTime) -> EventTime:
        """Return the time of the question, if it can be compared with the time of the answer."""
        is_same_run = interrupt.run_span_id == self._tree.root_id
        is_comparable = is_same_run or (interrupt.has_absolute_time and self._tree.origin.is_absolute)
        if is_comparable and interrupt.asked.ns <= end.ns:
            return interrupt.asked
        return end.as_unknown()


def _pop_matching(interrupts: list[Interrupt], interrupt_id: str, forms: tuple[InterruptForm, ...]) -> Interrupt | None:
    """Remove and return the interrupt with this id. Where either side lacks an id, the oldest interrupt matches."""
    candidates = [interrupt for interrupt in interrupts if interrupt.form in forms]
    matches = [interrupt for interrupt in candidates if interrupt.id == interrupt_id]
    if not matches:
        matches = [interrupt for interrupt in candidates if not (interrupt.id and interrupt_id)]
    if not matches:
        return None
    interrupts.remove(matches[0])
    return matches[0]


def _asks_for_approval(interrupt: Interrupt) -> bool:
    """Tell whether the question itself shows that it asks for a yes or a no."""
    if interrupt.call_id and interrupt.form is not InterruptForm.FRONTEND_TOOL:
        return True
    return "approv" in interrupt.reason or "confirm" in interrupt.reason


def _attributes_of(interrupt: Interrupt) -> Attributes:
    return without_empty(
        {
            names.INTERRUPT_ID: interrupt.id,
            names.INTERRUPT_FORM: interrupt.form.value,
            names.INTERRUPT_REASON: interrupt.reason,
            names.TOOL_NAME: interrupt.tool,
            names.TOOL_CALL_ID: interrupt.call_id,
        }
    )
