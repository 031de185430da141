"""Tool calls. The protocol shows the model writing a call, and then its result. The span is the execution between."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.assembly.streaming import milliseconds
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import GUESS, Kind, Outcome
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.ag_ui.assembly.messages import IDS_REMEMBERED
from otel_bridge.sources.ag_ui.assembly.payloads import (
    Pieces,
    compact_json,
    error_text,
    one_line,
    parsed,
    text_of,
    without_media,
)
from otel_bridge.sources.ag_ui.assembly.steps import Steps, subagent_id_of
from otel_bridge.sources.ag_ui.assembly.totals import Totals
from otel_bridge.sources.ag_ui.assembly.tree import Item, Moment, Tree

UNKNOWN_TOOL = "unknown"
TOOL_ERROR = "tool_error"
_BURST = MILLISECOND  # events this close were written together
# Agno holds TOOL_CALL_END back until the tool has run. Such an END comes long after the arguments, and with the result.
# the second is a factor
_TOGETHER = 5 * MILLISECOND
_LONG_AFTER = 10
_PYDANTIC_OUTCOMES = {
    "retried": Outcome.ERROR,
    "failed": Outcome.ERROR,
    "denied": Outcome.DENIED,
    "interrupted": Outcome.INTERRUPTED,
}


@dataclass(slots=True)
class Batch:
    """Calls that one response of the model asks for. None starts until the last is written."""

    ready: Moment


@dataclass(slots=True)
class Writing:
    """The model writing a call."""

    text: Pieces
    began: Moment
    last: Moment
    pieces: int = 0
    ended: Moment | None = None
    batch: Batch | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class Call(Item):
    writing: Writing | None = None
    arguments: Any = None  # where they came whole, and not in pieces
    result: Any = None
    has_run: bool = False  # RAW events have shown the start of its execution
    is_answered: bool = False
    has_result_event: bool = False  # a snapshot may have given the result first

    def describe(self, tree: Tree) -> None:
        self.set({names.TOOL_NAME: self.subject, names.TOOL_CALL_ID: self.key})
        writing = self.writing
        end = self.end
        if tree.is_exact and writing and writing.ended and writing.began.is_known and writing.ended.is_known:
            self.attributes[names.ARGUMENTS_MS] = milliseconds(writing.ended.ns - writing.began.ns)
        is_measured = self.has_run and not self.is_inferred and self.outcome in (Outcome.OK, Outcome.ERROR)
        if tree.is_exact and is_measured and end and self.start.is_known and end.is_known:
            self.attributes[names.EXECUTION_MS] = milliseconds(end.ns - self.start.ns)
        if not tree.keeps_text:
            return
        arguments = parsed(str(writing.text)) if writing else None
        if type(arguments) not in (dict, list) and self.arguments is not None:
            arguments = parsed(self.arguments)  # LangGraph drops some arguments, and joins those of parallel calls
        self.summary = one_line(arguments)
        if self.outcome is not Outcome.OK:
            self.error = self.error or one_line(text_of(self.result) or self.result)
        if tree.keeps_content:
            arguments = None if arguments == "" else arguments
            self.content = {names.TOOL_ARGUMENTS: arguments, names.TOOL_RESULT: without_media(self.result)}


class Calls:
    def __init__(self, tree: Tree, steps: Steps, totals: Totals) -> None:
        self.index: dict[str, Call] = {}
        self.carried: dict[str, tuple[str, Any]] = {}  # tool and arguments of the calls that an earlier run left open
        self.denied: set[str] = set()
        self.answered: Recent[str, bool] = Recent(IDS_REMEMBERED)
        self.answers = 0
        self.by_tool: Counter[str] = Counter()
        self.without_id: Call | None = None  # has run, and may still be announced
        self._tree = tree
        self._steps = steps
        self._totals = totals
        self._batches: dict[str, Batch] = {}  # by lane
        self._latest: dict[str, Call] = {}  # by lane, for events without an id
        self._last_result: tuple[str, Call] | None = None  # with its message id

    def open(self, call_id: str, tool: str, lane: str) -> Call:
        carried_tool, arguments = self.carried.get(call_id, ("", None))
        call = Call(Kind.TOOL, tool or carried_tool or UNKNOWN_TOOL, lane, is_inferred=True, arguments=arguments)
        self._steps.location(call)
        if len(self.by_tool) < MAX_OPEN_CALLS:
            self.by_tool[call.subject] += 1
        self._totals.note_tool_call(self._tree.now)
        return self._tree.open(call, self.index if call_id else None, call_id)

    def identify(self, call: Call, call_id: str) -> None:
        if self.index.get(call.key) is call:
            del self.index[call.key]
        call.key = call_id
        call.index = self.index if call_id else None
        if call_id:
            self.index[call_id] = call

    def on_start(self, event: Record) -> Call:
        call_id = identifier(event, "toolCallId")
        tool = text(event, "toolCallName", "toolName", "name")
        call = self.index.get(call_id)
        ran = self.without_id
        if call is None and ran is not None and ran.subject == tool and not ran.key:
            self.identify(call := ran, call_id)
            self.without_id = None
        if call is None or call.is_answered:  # some servers number their calls anew in each response
            call = self.open(call_id, tool, subagent_id_of(event))
        elif call.writing is not None:
            if call.has_run or call.writing.ended is None:
                self._tree.report(Rule.DUPLICATE, f"tool call {call_id} is announced twice")
            elif type(parsed(str(call.writing.text))) is not str:  # whole arguments come again; others go on
                call.writing.text = self._tree.pieces()
        # What is announced after it ran, or a run after it was written, says nothing of the writing.
        if call.writing is None and not call.has_run:
            now = Moment(self._tree.ns, self._tree.is_stamped and call_id not in self.carried)
            call.writing = Writing(self._tree.pieces(), now, now)
        self._latest[call.lane] = call
        return call

    def on_arguments(self, event: Record) -> None:
        if (call := self._find(event)) is None:
            self._tree.report(Rule.OUT_OF_ORDER, f"tool call {identifier(event, 'toolCallId')} has no start")
            call = self.on_start(event)
        self._write(call, event.get("delta"))

    def on_end(self, event: Record) -> None:
        if (call := self._find(event)) is not None:
            self.end_writing(call, self._tree.now)
        else:
            self._tree.report(Rule.END_WITHOUT_START, f"tool call {identifier(event, 'toolCallId')} has no start")

    def on_chunk(self, event: Record) -> Call:
        call = self._find(event)
        if call is None or call.is_answered:
            call = self.on_start(event)
        elif call.writing is not None:
            call.writing.ended = None
        self._latest[call.lane] = call
        self._write(call, event.get("delta"))
        return call

    def end_writing(self, call: Call, end: Moment | None = None) -> None:
        """A call that came in chunks has no END, and ends with its last chunk."""
        if self._latest.get(call.lane) is call:
            del self._latest[call.lane]
        if (writing := call.writing) is not None and writing.ended is None and call.end is None:
            writing.ended = end or writing.last
            writing.batch = self._batches.setdefault(call.lane, Batch(writing.ended))
            writing.batch.ready = writing.ended

    def on_result(self, event: Record) -> bool:
        """Returns whether the result is new."""
        call_id = identifier(event, "toolCallId")
        call = self._find(event)
        if call.is_answered if call else call_id in self.answered:
            if call is not None:
                self.note_failure(call, event)
            if call is None or call.has_result_event:
                self._tree.report(Rule.DUPLICATE, f"tool call {call_id} has a second result")
            return False
        if call is None:
            if call_id not in self.carried:
                self._tree.report(Rule.END_WITHOUT_START, f"tool call {call_id} has a result but no start")
            call = self.open(call_id, text(event, "toolCallName", "toolName"), subagent_id_of(event))
        elif call.writing and call.writing.ended is None and not call.has_run:
            self._tree.report(Rule.OUT_OF_ORDER, f"tool call {call_id} has its result before its TOOL_CALL_END")
        self.answer(call, event)
        call.has_result_event, self._last_result = True, (identifier(event, "messageId"), call)
        return True

    def answer(self, call: Call, result: Record) -> None:
        """With a TOOL_CALL_RESULT, or with a tool's message in a snapshot."""
        call.is_answered = self.answered[call.key] = True
        self.answers += 1
        if self._tree.keeps_text:
            call.result = result.get("content", result.get("result"))
        if call.end is None:
            if call.has_run:
                call.is_inferred = True
            else:
                self._find_start(call)
            self._tree.finish(call, Outcome.DENIED if call.key in self.denied else Outcome.OK)
        self.carried.pop(call.key, None)
        self.end_batch(call.lane)
        self.note_failure(call, result)

    def end_batch(self, lane: str) -> None:
        self._batches.pop(lane, None)

    def note_failure(self, call: Call, result: Record) -> None:
        """The protocol has no field for it in an event, but it has one in a message, and servers add their own."""
        if result.get("error") or result.get("isError") is True or result.get("status") == "error":
            if call.outcome is Outcome.OK:
                call.outcome = Outcome.ERROR
                call.error_type = TOOL_ERROR
            call.is_in_doubt = False
            if self._tree.keeps_text and (said := error_text(result)) != "error":  # LangGraph's placeholder
                call.error = said

    def on_encrypted_value(self, event: Record) -> None:
        """Pydantic AI says here, in plain JSON, that the result just given was a failure."""
        entity = identifier(event, "entityId")
        note = parsed(event.get("encryptedValue"))
        last = self._last_result
        call = last[1] if last and last[0] == entity else self.index.get(entity)
        if call is not None and call.is_answered and type(note) is dict:
            outcome = _PYDANTIC_OUTCOMES.get(text(mapping(note, "pydantic_ai"), "outcome"))
            if outcome is not None:
                call.outcome = outcome
                call.error_type = TOOL_ERROR if outcome is Outcome.ERROR else ""

    def leave(self, call: Call, outcome: Outcome, error_type: str = "") -> None:
        """The run is over, and the call has no result."""
        call.error_type = error_type
        end = None
        if not call.has_run:
            writing = call.writing
            if writing is None or writing.batch is None:
                call.start = Moment(writing.last.ns if writing else call.start.ns, False)
            else:
                call.start = writing.batch.ready
            if outcome is Outcome.SUSPENDED:
                end = call.start
            elif error_type:
                end = Moment(call.start.ns, False)
        self._tree.finish(call, outcome, end)

    def _find(self, event: Record) -> Call | None:
        call_id = identifier(event, "toolCallId")
        return self.index.get(call_id) if call_id else self._latest.get(subagent_id_of(event))

    def _write(self, call: Call, delta: object) -> None:
        if (writing := call.writing) is None or call.has_run:
            return
        writing.last = self._tree.now
        if delta:
            writing.pieces += 1
            if self._tree.keeps_text:
                writing.text.add(delta if type(delta) is str else compact_json(delta).decode(errors="replace"))

    def _find_start(self, call: Call) -> None:
        """Nothing marks it, so this is the earliest that it can have been."""
        tree = self._tree
        writing = call.writing
        written_in = call.parent
        is_guess = names.MATCH in call.attributes
        is_moved = written_in is None or written_in.kind is not Kind.STEP or written_in.end is not None
        if is_moved:
            self._steps.location(call)
        step = call.parent if call.parent and call.parent.kind is Kind.STEP else None
        if call.key in self.carried:
            call.start = step.start if step else tree.first
        elif writing is None:
            call.start = Moment(tree.ns, False)
            if is_guess:
                call.attributes[names.MATCH] = GUESS
        else:
            call.start = writing.batch.ready if writing.batch else writing.last
            if tree.is_exact and _end_was_held_back(writing, tree.ns):
                call.start = writing.ended = writing.last
            if is_moved and step and written_in and step.start.ns > call.start.ns:
                call.start = step.start  # a graph writes a call in one node and runs it in another
            if tree.ns - writing.began.ns < _BURST:  # announced only after it had run
                call.start = writing.began = Moment(call.start.ns, False)


def _end_was_held_back(writing: Writing, result_ns: int) -> bool:
    if writing.ended is None or writing.pieces > 1 or writing.last.ns - writing.began.ns > _TOGETHER:
        return False
    before = writing.ended.ns - writing.last.ns
    after = result_ns - writing.ended.ns
    return after < _TOGETHER and before > max(_TOGETHER, _LONG_AFTER * after)
