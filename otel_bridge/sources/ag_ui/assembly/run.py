"""One run: hands each event to the part that knows it, and decides how the run and its open work end."""

from collections.abc import Callable

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import count, identifier, mapping, sequence, text
from otel_bridge.assembly.turns import conversation, previous_round, timing_without_end
from otel_bridge.model import names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Attributes, Kind, Outcome, Span, Timing, span_name
from otel_bridge.sources.ag_ui.assembly.artifacts import Artifacts
from otel_bridge.sources.ag_ui.assembly.calls import Call, Calls
from otel_bridge.sources.ag_ui.assembly.events import (
    BROKE_OFF,
    RUN_ERROR,
    RUN_FINISHED,
    RUN_STARTED,
    camel_fields,
    label,
)
from otel_bridge.sources.ag_ui.assembly.history import History
from otel_bridge.sources.ag_ui.assembly.interrupts import FRONTEND_TOOL, HITL_PROMPT, People
from otel_bridge.sources.ag_ui.assembly.langgraph import Graph
from otel_bridge.sources.ag_ui.assembly.messages import ASSISTANT, Message, Messages
from otel_bridge.sources.ag_ui.assembly.payloads import error_text
from otel_bridge.sources.ag_ui.assembly.request import Request
from otel_bridge.sources.ag_ui.assembly.state import State
from otel_bridge.sources.ag_ui.assembly.steps import Steps, subagent_id_of
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.tokens import Tokens
from otel_bridge.sources.ag_ui.assembly.totals import Totals
from otel_bridge.sources.ag_ui.assembly.tree import SERVICE, Item, Moment, Tree

_UNKNOWN_TYPE = "unknown"  # a type is part of an attribute's name, which nothing masks
_MOST_TYPES = 48  # the protocol has 36, and the SDK keeps 128 attributes
_CHUNKS = frozenset({"TEXT_MESSAGE_CHUNK", "REASONING_MESSAGE_CHUNK", "TOOL_CALL_CHUNK"})
# Any other event in its lane ends what came in chunks.
_KEEP_CHUNKS_OPEN = _CHUNKS | {
    *("", "RAW", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA", "REASONING_ENCRYPTED_VALUE", "SUBAGENT_STARTED", RUN_ERROR)
}
_END_ALL_CHUNKS = (RUN_FINISHED, "MESSAGES_SNAPSHOT")
_RUN_OUTCOMES = {Outcome.OK: "success", Outcome.SUSPENDED: "interrupt", Outcome.INTERRUPTED: "cancelled"}
_NO_RESULT = "no_result"


class RunAssembler:
    def __init__(self, tree: Tree, run_id: str, started: Record, request: Request, threads: ThreadRegistry) -> None:
        self.id = run_id
        self.tree = tree
        self.location = tree.location
        self.has_ended = False
        self._request = request
        self._threads = threads
        self._thread = thread = threads.enter(tree.thread_id)
        self._totals = totals = Totals(tree)
        self._tokens = Tokens(tree)
        self._steps = steps = Steps(tree)
        self._calls = calls = Calls(tree, steps, totals)
        self._graph = Graph(tree, steps, calls, self._tokens)
        self._text = Messages(tree, steps, totals, ASSISTANT, self._graph.model_of)
        self._reasoning = Messages(tree, steps, totals, "reasoning", self._graph.model_of)
        self._artifacts = Artifacts(tree)
        self._state = State(request.state)
        self._history = History(tree, request, thread, (self._text, calls, self._graph, self._artifacts, totals))
        self._people = People(tree, calls, thread.questions)
        self._counts: dict[str, int] = {}
        self._chunked: dict[str, Item] = {}  # by lane
        self._completed: Moment | None = None
        self._outcome = Outcome.UNFINISHED
        self._error_type = ""
        self._error = ""
        self._is_past_its_end = False
        self._attributes: Attributes = {}
        self._links = [thread.last_run] if thread.last_run else []
        self._enter_thread(started)
        self._handlers = self._make_handlers()

    @property
    def name(self) -> str:
        return span_name(Kind.ROUND, self._agent)

    def take(self, name: str, event: Record, time_ns: int, is_stamped: bool, location: Location) -> None:
        tree = self.tree
        counts = self._counts
        tree.ns = time_ns
        tree.is_stamped = is_stamped
        tree.location = location
        if name == "CUSTOM" and event.get("name") == BROKE_OFF:
            self._on_broke_off(mapping(event, "value"))
            return
        key = name if name in counts or (name and len(counts) < _MOST_TYPES) else _UNKNOWN_TYPE
        counts[key] = counts.get(key, 0) + 1
        if self.has_ended and name:
            self._check_late(name)
        if self._chunked and name not in _KEEP_CHUNKS_OPEN:
            for lane in list(self._chunked) if name in _END_ALL_CHUNKS else [subagent_id_of(event)]:
                self._end_chunks(lane)
        if name != "SUBAGENT_STARTED" and event.get("subagentRunId"):
            self._steps.note_activity(subagent_id_of(event))
        if (handler := self._handlers.get(name)) is not None:
            handler(event)
        elif name.startswith("ARTIFACT"):
            self._artifacts.on_artifact(name, event)

    def close(self) -> None:
        tree = self.tree
        if self._completed is None:
            tree.report(Rule.START_WITHOUT_END, f"run {self.id} has no RUN_FINISHED or RUN_ERROR", self.location)
        self._wind_up(Outcome.UNFINISHED)
        if not self._request.is_known:
            self._people.guess_answers()
        tree.flush()
        tree.out.spans.append(self._span())
        self._handlers.clear()  # they refer back to the run, which would keep it until a garbage collection

    @property
    def _agent(self) -> str:
        return self.tree.origin.agent or self._graph.name or SERVICE

    def _enter_thread(self, started: Record) -> None:
        tree = self.tree
        thread = self._thread
        request = self._request
        asked = (request.last_message_id, request.messages, request.is_resume)
        # The same request again is another try at the same turn.
        is_repeat = asked[0] and asked == thread.last_request and not (request.is_resume and thread.questions)
        thread.turn = max(thread.turn + (not is_repeat), request.prompts)
        thread.last_run = previous_round(tree.trace_id, tree.root_id)
        thread.last_request = asked
        thread.questions = []
        thread.suspended = {}
        about = {
            names.THREAD_ID: tree.thread_id,
            names.RUN_ID: self.id,
            names.PARENT_RUN_ID: identifier(started, "parentRunId") or request.parent_run_id,
            names.PROTOCOL_VERSION: label(started, "protocolVersion"),
        }
        self._attributes.update((name, value) for name, value in about.items() if value)
        if tree.thread_id:
            self._attributes[names.TURN] = thread.turn
        if request.prompt_length:
            self._attributes[names.PROMPT_LENGTH] = request.prompt_length
        self._people.read_answers(request)

    def _make_handlers(self) -> dict[str, Callable[[Record], object]]:
        answer = self._text
        reasoning = self._reasoning
        calls = self._calls
        steps = self._steps
        people = self._people
        return {
            RUN_STARTED: self._on_started,
            RUN_FINISHED: self._on_finished,
            RUN_ERROR: self._on_error,
            "STEP_STARTED": steps.on_step_started,
            "STEP_FINISHED": steps.on_step_finished,
            "SUBAGENT_STARTED": self._on_subagent_started,
            "SUBAGENT_FINISHED": steps.on_subagent_finished,
            "SUBAGENT_ERROR": steps.on_subagent_error,
            "TEXT_MESSAGE_START": lambda event: self._note(answer.on_start(event), event),
            "TEXT_MESSAGE_CONTENT": answer.on_content,
            "TEXT_MESSAGE_END": answer.on_end,
            "TEXT_MESSAGE_CHUNK": lambda event: self._on_chunk(answer.on_chunk, event),
            "REASONING_START": reasoning.on_block_start,
            "REASONING_MESSAGE_START": lambda event: self._note(reasoning.on_start(event), event),
            "REASONING_MESSAGE_CONTENT": reasoning.on_content,
            "REASONING_MESSAGE_END": reasoning.on_end,
            "REASONING_MESSAGE_CHUNK": lambda event: self._on_chunk(reasoning.on_chunk, event),
            "REASONING_END": reasoning.end_block,
            "REASONING_ENCRYPTED_VALUE": calls.on_encrypted_value,
            "THINKING_START": reasoning.on_block_start,
            "THINKING_TEXT_MESSAGE_START": reasoning.on_start,
            "THINKING_TEXT_MESSAGE_CONTENT": reasoning.on_content,
            "THINKING_TEXT_MESSAGE_END": reasoning.on_end,
            "THINKING_END": reasoning.end_block,
            "TOOL_CALL_START": lambda event: self._note(calls.on_start(event), event),
            "TOOL_CALL_ARGS": calls.on_arguments,
            "TOOL_CALL_END": calls.on_end,
            "TOOL_CALL_CHUNK": lambda event: self._on_chunk(calls.on_chunk, event),
            "TOOL_CALL_RESULT": self._on_result,
            "MESSAGES_SNAPSHOT": self._history.on_snapshot,
            "STATE_SNAPSHOT": lambda event: self._state.on_snapshot(event, self._step_of(event)),
            "STATE_DELTA": lambda event: self._state.on_delta(event, self._step_of(event)),
            "ACTIVITY_SNAPSHOT": self._artifacts.on_activity,
            "ACTIVITY_DELTA": self._artifacts.on_activity,
            "RAW": self._graph.on_raw,
            "CUSTOM": people.on_custom,
            "USAGE_METADATA": self._tokens.on_usage_metadata,
            "HITL_PROMPT": people.on_prompt,
            "HITL_RESPONSE": people.on_response,
            "HUMAN_INPUT_REQUESTED": people.on_prompt,
            "HUMAN_INPUT_RECEIVED": people.on_response,
        }

    def _note(self, item: Item, event: Record) -> None:
        """A message or a call has begun."""
        self._history.note_work(identifier(event, "parentMessageId", "messageId") or item.key)

    def _step_of(self, event: Record) -> Item | None:
        return self._graph.node_of(event) or self._steps.current(subagent_id_of(event))

    def _on_chunk(self, take: Callable[[Record], Item], event: Record) -> None:
        item = take(event)
        lane = subagent_id_of(event)
        if self._chunked.get(lane) is not item:
            self._end_chunks(lane)
            self._chunked[lane] = item
            self._note(item, event)

    def _end_chunks(self, lane: str) -> None:
        item = self._chunked.pop(lane, None)
        if isinstance(item, Call):
            self._calls.end_writing(item)
        elif isinstance(item, Message):
            self._finish_message(item, Outcome.OK, item.last or item.start)

    def _finish_message(self, message: Message, outcome: Outcome, end: Moment | None = None) -> None:
        (self._reasoning if message.subject else self._text).finish(message, outcome, end)

    def _on_result(self, event: Record) -> None:
        self._history.note_work()
        if self._calls.on_result(event):
            self._history.note_work(identifier(event, "messageId"))
            self._artifacts.add_media(event.get("content"))

    def _on_subagent_started(self, event: Record) -> None:
        self._steps.on_subagent_started(event, self._calls.index.get(identifier(event, "parentToolCallId")))

    def _on_started(self, event: Record) -> None:
        if self._counts.get(RUN_STARTED, 0) > 1:
            self.tree.report(Rule.DUPLICATE, f"run {self.id} starts while it is open")

    def _check_late(self, name: str) -> None:
        """Only a RUN_ERROR may follow the end. Said once for each run."""
        if name != RUN_ERROR and not self._is_past_its_end:
            self._is_past_its_end = True
            self.tree.report(Rule.OUT_OF_ORDER, f"{name} comes after the end of the run")

    def _on_finished(self, event: Record) -> None:
        self._tokens.on_run_ended(event)
        if self._completed is not None:
            return
        self.has_ended = True
        self._completed = self.tree.now
        self.id = self.id or identifier(event, "runId")
        # A draft of the protocol had the outcome as a word, with one interrupt beside it.
        outcome = camel_fields(event.get("outcome")) or {
            "type": event.get("outcome"),
            "interrupts": [event.get("interrupt")],
        }
        if outcome.get("type") == "cancelled":
            self._outcome = Outcome.INTERRUPTED
            self._wind_up(Outcome.INTERRUPTED)
            return
        if outcome.get("type") == "interrupt":
            self._people.on_outcome(outcome)
        questions = self._people.open
        self._graph.settle(was_interrupted=any(each.form != HITL_PROMPT for each in questions))
        self._end_messages(Outcome.SUSPENDED if questions else Outcome.UNFINISHED)
        self._history.conclude()
        self._leave_calls(sequence(outcome, "pendingToolCallIds"))
        is_stopped = any(each.form != FRONTEND_TOOL for each in questions)
        self._outcome = Outcome.SUSPENDED if questions else Outcome.OK
        self._attributes[names.RUN_OUTCOME] = _RUN_OUTCOMES[self._outcome if is_stopped else Outcome.OK]
        self._wind_up(Outcome.SUSPENDED if is_stopped else Outcome.UNFINISHED)
        if questions:
            self._thread.questions = questions
            self._threads.keep_waiting(self.tree.thread_id, self._thread)

    def _on_error(self, event: Record) -> None:
        self._tokens.on_run_ended(event)
        if self._outcome is not Outcome.ERROR:
            self._fail(label(event, "code") or label(mapping(event, "error"), "code"), error_text(event))

    def _on_broke_off(self, why: Record) -> None:
        if status := count(why, "status"):
            self._attributes[names.HTTP_STATUS] = status
        if self.has_ended:
            return
        if why.get("failed"):
            self._fail(label(why, "reason"), text(why, "message"))
        else:
            self.has_ended = True
            self._error_type = label(why, "reason")

    def _fail(self, error_type: str, message: str) -> None:
        self.has_ended = True
        self._completed = self.tree.now
        self._outcome = Outcome.ERROR
        self._error_type = error_type
        self._error = message
        self._graph.settle(was_interrupted=False, error=message)
        self._wind_up(Outcome.INTERRUPTED)

    def _leave_calls(self, pending: list[object]) -> None:
        """A call without a result is the client's to run, unless something says that it was the server's."""
        request = self._request
        questions = self._people.open
        is_stopped = bool(questions)
        asked_about = {each.call_id for each in questions}
        for call in [item for item in self.tree.unfinished if isinstance(item, Call)]:
            writing = call.writing
            is_last = writing is None or (writing.ended is not None and writing.ended.ns >= self._totals.last_text_ns)
            is_whole = writing is None or writing.ended is not None
            may_be_frontend = is_whole and not (call.has_run or request.is_known or is_stopped or pending)
            is_frontend = call.key in pending or call.subject in request.frontend_tools
            if (is_frontend or (may_be_frontend and is_last)) and call.key not in asked_about:
                self._people.ask_frontend(call)
            if is_frontend or may_be_frontend or is_stopped:
                self._calls.leave(call, Outcome.SUSPENDED)
                self._thread.suspended[call.key] = call.subject
            else:
                self.tree.report(Rule.START_WITHOUT_END, f"tool call {call.key} has no result", call.location)
                self._calls.leave(call, Outcome.UNFINISHED, _NO_RESULT)
        raised_in = self._graph.suspended_calls
        self._thread.suspended.update(raised_in)
        if len(raised_in) == len(questions) == 1 and not questions[0].tool:
            (questions[0].tool,) = raised_in.values()

    def _end_messages(self, outcome: Outcome) -> None:
        self._reasoning.open_block()
        for item in list(self.tree.unfinished):
            if isinstance(item, Message):
                self._report_unended(item, outcome)
                self._finish_message(item, outcome)

    def _wind_up(self, outcome: Outcome) -> None:
        """End all that is still open."""
        self._chunked.clear()
        self._end_messages(outcome)
        self._history.conclude()
        for item in reversed(list(self.tree.unfinished)):
            self._report_unended(item, outcome)
            if isinstance(item, Call):
                self._calls.leave(item, outcome)
            else:
                self.tree.finish(item, outcome)

    def _report_unended(self, item: Item, outcome: Outcome) -> None:
        if outcome is Outcome.UNFINISHED and self._completed is not None:
            what = " ".join(filter(None, (item.kind, item.subject or item.key)))
            self.tree.report(Rule.START_WITHOUT_END, f"{what} is still open at the end of its run", item.location)

    def _span(self) -> Span:
        tree = self.tree
        request = self._request
        timing = tree.origin.precision
        if not (tree.start.is_known and tree.is_stamped and self.has_ended) and timing is not Timing.UNKNOWN:
            timing = timing_without_end(tree.start.ns, tree.ns)
        elif tree.ns == tree.start.ns:
            timing = Timing.UNKNOWN
        attributes = tree.attributes(Kind.ROUND, self._outcome, timing, self._error_type) | self._attributes
        attributes[names.AGENT_NAME] = self._agent
        if self._outcome in (Outcome.ERROR, Outcome.INTERRUPTED):
            attributes[names.RUN_OUTCOME] = _RUN_OUTCOMES.get(self._outcome, "error")
        attributes[names.EVENTS] = sum(self._counts.values())
        attributes.update((names.EVENTS_OF_TYPE + name.lower(), n) for name, n in self._counts.items())
        parent_id = tree.origin.parent[1] if tree.origin.parent else b""
        span = Span(tree.trace_id, tree.root_id, parent_id, self.name, tree.start.ns, tree.ns, attributes, SERVICE)
        self._totals.describe(span, self._completed, self._tokens.describe(attributes))
        if not self._counts:
            attributes.pop(names.TIME_TO_FIRST_EVENT_MS, None)
        self._state.describe(attributes)
        self._history.describe(attributes)
        span.events = sorted(
            self._people.describe(attributes) + self._artifacts.describe(attributes), key=lambda event: event.time_ns
        )
        span.links = self._links
        span.summary = request.prompt
        span.error = self._error
        if tree.keeps_content:
            span.content = conversation(request.prompt, self._totals.answer)
        return span
