"""Questions to a person, and the waits for their answers. A run ends on a question, and the next request answers it."""

from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.model import names
from otel_bridge.model.span import GUESS, Attributes, Kind, Outcome, SpanEvent
from otel_bridge.sources.ag_ui.assembly.calls import Call, Calls
from otel_bridge.sources.ag_ui.assembly.events import label, objects
from otel_bridge.sources.ag_ui.assembly.payloads import one_line, parsed, text_of
from otel_bridge.sources.ag_ui.assembly.request import Request
from otel_bridge.sources.ag_ui.assembly.threads import Question
from otel_bridge.sources.ag_ui.assembly.tree import Item, Moment, Tree

OUTCOME = "outcome"
FRONTEND_TOOL = "frontend_tool"
ON_INTERRUPT = "on_interrupt"
HITL_PROMPT = "hitl_prompt"
_MOST_EVENTS = 64  # half of the 128 that the SDK keeps on a span
_MOST_OPEN = 1000  # a real run asks a few at once. Further ones are counted, and their waits have no length.
_TEXT_KEPT = 2000  # for a summary. It stays in memory until the answer comes.
_YES = {
    "yes",
    "y",
    "true",
    "ok",
    "approve",
    "approved",
    "accept",
    "accepted",
    "confirm",
    "confirmed",
    "granted",
    "allow",
}
_NO = {"no", "n", "false", "reject", "rejected", "deny", "denied", "decline", "declined"}
_VERDICT_KEYS = ("approved", "accepted", "granted", "confirmed", "approve", "decision", "decisions", "action", "type")
_ANSWER_KEYS = ("response", "payload", "value", "answer")
_PROMPT_IDS = ("promptId", "interruptId", "requestId", "id")


def verdict(answer: Any, depth: int = 0) -> bool | None:
    """Yes, no, or neither. That an interrupt was `resolved` says only that somebody answered."""
    answer = parsed(answer)
    if type(answer) is bool:
        return answer
    if type(answer) is str:
        word = answer[:20].strip(' ".!\n').lower()
        return True if word in _YES else False if word in _NO else None
    if depth < 4 and type(answer) is list:
        verdicts = {verdict(each, depth + 1) for each in answer}
        return verdicts.pop() if len(verdicts) == 1 else None
    if depth < 4 and type(answer) is dict:
        found = (verdict(answer[key], depth + 1) for key in (*_VERDICT_KEYS, *_ANSWER_KEYS) if key in answer)
        return next((each for each in found if each is not None), None)
    return None


class People:
    def __init__(self, tree: Tree, calls: Calls, earlier: list[Question]) -> None:
        self.open: list[Question] = []  # asked in this run
        self._tree = tree
        self._calls = calls
        self._earlier = earlier
        self._asked: list[Question] = []
        self._count = 0

    def read_answers(self, request: Request) -> None:
        for resume in request.resumes:
            key = identifier(resume, "interruptId")
            question = self._take(self._earlier, key, (OUTCOME, ON_INTERRUPT, HITL_PROMPT)) or self._unseen(
                key, OUTCOME
            )
            self._wait(question, self._tree.start, resume.get("payload"), resume.get("status") == "cancelled")
        if request.command is not None and not request.resumes:
            asked = [each for each in self._earlier if each.form != FRONTEND_TOOL] or [self._unseen("", ON_INTERRUPT)]
            self._earlier = [each for each in self._earlier if each.form == FRONTEND_TOOL]
            by_id = request.command if type(request.command) is dict else {}
            for question in [each for each in asked if each.id in by_id] or asked:
                self._wait(question, self._tree.start, by_id.get(question.id, request.command))
        self._read_tool_messages(request)

    def guess_answers(self) -> None:
        """Without its request, all that is known is that this run came next."""
        for question in self._earlier:
            self._wait(question, self._tree.start, None).attributes[names.MATCH] = GUESS
        self._earlier = []

    def on_custom(self, event: Record) -> None:
        if event.get("name") == ON_INTERRUPT:
            self._ask(identifier(mapping(event, "rawEvent"), "id"), ON_INTERRUPT, event.get("value"))

    def on_prompt(self, event: Record) -> None:
        question = self._ask(identifier(event, *_PROMPT_IDS), HITL_PROMPT, text(event, "prompt", "message", "question"))
        self._tie(question, event)

    def on_response(self, event: Record) -> None:
        key = identifier(event, *_PROMPT_IDS)
        question = self._take(self.open, key, (HITL_PROMPT,)) or self._take(self._earlier, key, (HITL_PROMPT,))
        answer = {name: value for name, value in event.items() if name in (*_VERDICT_KEYS, *_ANSWER_KEYS)}
        del answer["type"]
        self._wait(question or self._unseen(key, HITL_PROMPT), self._tree.now, answer)

    def on_outcome(self, outcome: Record) -> None:
        """LangGraph can give the same interrupt as an event and as the outcome."""
        for interrupt in objects(outcome.get("interrupts")) or [{}]:
            key = identifier(interrupt, "id")
            twins = (each for each in self.open if each.form == ON_INTERRUPT or (key and each.id == key))
            question = next((each for each in twins if each.id in (key, "") or not key), None)
            question = question or self._ask(key, OUTCOME, text(interrupt, "message"))
            question.id = key or question.id
            question.form = OUTCOME
            self._tie(question, interrupt)

    def ask_frontend(self, call: Call) -> None:
        question = self._ask(call.key, FRONTEND_TOOL, "")
        question.call_id = call.key
        question.tool = call.subject

    def describe(self, attributes: Attributes) -> list[SpanEvent]:
        if self._count:
            attributes[names.INTERRUPTS] = self._count
        return [SpanEvent(names.INTERRUPT_EVENT, each.asked.ns, _about(each)) for each in self._asked]

    def _read_tool_messages(self, request: Request) -> None:
        """Results at the end of the history come from the client, if they answer a call that was left to it."""
        for message in request.tail[::-1]:
            if message.get("role") != "tool":
                break
            call_id = identifier(message, "toolCallId")
            question = next((each for each in self._earlier if call_id and each.call_id == call_id), None)
            tool = self._calls.carried.get(call_id, ("", None))[0]
            if question is not None:
                self._earlier.remove(question)
            elif tool in request.frontend_tools and not request.is_resume:
                question = self._unseen(call_id, FRONTEND_TOOL)
                question.call_id = call_id
                question.tool = tool
            else:
                continue
            self._wait(question, self._tree.start, text_of(message.get("content")))

    def _ask(self, key: str, form: str, words: object) -> Question:
        tree = self._tree
        question = Question(key, form, tree.now, tree.root_id, tree.origin.is_absolute, tree.is_exact)
        if tree.keeps_text:
            question.text = one_line(words)[:_TEXT_KEPT]
        self._count += 1
        if len(self.open) < _MOST_OPEN:
            self.open.append(question)
        if len(self._asked) < _MOST_EVENTS:
            self._asked.append(question)
        return question

    def _tie(self, question: Question, fields: Record) -> None:
        question.reason = label(fields, "reason")
        question.call_id = identifier(fields, "toolCallId")
        if call := self._calls.index.get(question.call_id):
            question.tool = call.subject

    def _unseen(self, key: str, form: str) -> Question:
        return Question(key, form, Moment(self._tree.ns, False))

    @staticmethod
    def _take(questions: list[Question], key: str, forms: tuple[str, ...]) -> Question | None:
        fitting = [each for each in questions if each.form in forms]
        for question in (*(each for each in fitting if each.id == key), *(e for e in fitting if not (e.id and key))):
            questions.remove(question)
            return question
        return None

    def _wait(self, question: Question, answered: Moment, answer: Any, is_cancelled: bool = False) -> Item:
        tree = self._tree
        granted = None if is_cancelled else verdict(answer)
        is_approval = granted is not None or (bool(question.call_id) and question.form != FRONTEND_TOOL)
        is_approval |= "approv" in question.reason or "confirm" in question.reason
        if is_approval and is_cancelled:
            granted = False
        wait = tree.open(Item(Kind.WAIT, "approval" if is_approval else "input", "", attributes=_about(question)))
        wait.summary = question.text
        is_own = question.run == tree.root_id
        is_comparable = is_own or (question.is_comparable and tree.origin.is_absolute)
        if is_comparable and question.asked.ns <= answered.ns:
            wait.start = question.asked
        else:
            wait.start = Moment(answered.ns, False)
        # Unless the time of the request is known, the wait includes the server's time to its first event.
        wait.is_inferred = not question.is_exact or (answered is tree.start and not tree.origin.requested_ns)
        if granted is not None:
            wait.attributes[names.APPROVAL_GRANTED] = granted
        if granted is False and question.call_id:
            self._calls.denied.add(question.call_id)
        outcome = Outcome.INTERRUPTED if is_cancelled else Outcome.DENIED if granted is False else Outcome.OK
        tree.finish(wait, outcome, answered)
        return wait


def _about(question: Question) -> Attributes:
    attributes = {
        names.INTERRUPT_ID: question.id,
        names.INTERRUPT_FORM: question.form,
        names.INTERRUPT_REASON: question.reason,
        names.TOOL_NAME: question.tool,
        names.TOOL_CALL_ID: question.call_id,
    }
    return {name: value for name, value in attributes.items() if value}
