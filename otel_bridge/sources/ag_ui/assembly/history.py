"""The thread's messages. A snapshot holds them all, and some calls, results and answers appear nowhere else."""

from collections import Counter
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import GUESS, Attributes
from otel_bridge.sources.ag_ui.assembly.artifacts import Artifacts
from otel_bridge.sources.ag_ui.assembly.calls import Call, Calls
from otel_bridge.sources.ag_ui.assembly.events import objects
from otel_bridge.sources.ag_ui.assembly.langgraph import Graph
from otel_bridge.sources.ag_ui.assembly.messages import ASSISTANT, IDS_REMEMBERED, Messages
from otel_bridge.sources.ag_ui.assembly.payloads import text_of
from otel_bridge.sources.ag_ui.assembly.request import Request, since_prompt
from otel_bridge.sources.ag_ui.assembly.threads import Thread
from otel_bridge.sources.ag_ui.assembly.totals import Totals
from otel_bridge.sources.ag_ui.assembly.tree import Moment, Tree


class History:
    """Only what follows the user's last message can be this run's, and only if the run did not begin with it."""

    def __init__(
        self,
        tree: Tree,
        request: Request,
        thread: Thread,
        parts: tuple[Messages, Calls, Graph, Artifacts, Totals],
    ) -> None:
        self._tree = tree
        self._request = request
        self._thread = thread
        self._messages, self._calls, self._graph, self._artifacts, self._totals = parts
        self._old: set[str] = set()  # marks of the messages that the run began with
        self._old_calls: Counter[str] = Counter()
        self._old_length = 0  # how many of them follow the prompt
        self._tail: list[Record] = []  # of the last snapshot
        self._prompt_id = ""
        self._first_seen: dict[int, Moment] = {}  # by the hash of a text in it
        self._is_undecided = False  # it came before any work, and may be the old history or the whole output
        self._has_worked = False
        self._length = request.messages if request.is_known else None
        self._added = 0  # since that snapshot
        self._counted: Recent[str, bool] = Recent(IDS_REMEMBERED)
        self._calls.carried.update((call_id, (tool, None)) for call_id, tool in thread.suspended.items())
        self._begin_with(request.tail)

    def note_work(self, message_id: str | None = None) -> None:
        """The agent did something. With an id, also an empty one, that added a message to the thread."""
        self._has_worked = True
        if self._is_undecided:
            self._is_undecided = False
            self._begin_with(self._tail)
        if message_id is not None and not (message_id and message_id in self._counted):
            self._counted[message_id] = True
            self._added += 1

    def on_snapshot(self, event: Record) -> None:
        if type(event.get("messages")) is not list:
            return
        if self._is_undecided:
            self.note_work()
        messages = objects(event["messages"])
        request = self._request
        prompt, self._tail = since_prompt(messages)
        if self._graph.has_model_calls and request.prompt_hash not in (None, hash(text_of(prompt.get("content")))):
            self._tail = self._own(self._tail)
        self._prompt_id = identifier(prompt, "id")
        self._length = len(messages)
        self._added = 0
        for message in self._tail:
            self._counted[identifier(message, "id")] = True
        texts = (hash(text_of(message.get("content"))) for message in self._tail)
        self._first_seen = {key: self._first_seen.get(key) or self._tree.now for key in texts}
        # Clients that leave the history to the server send none when they resume.
        if self._prompt_id and self._prompt_id == self._thread.prompt_id and not request.prompt_length:
            self._begin_with([message for message in self._tail if _mark(message) in self._thread.seen])
        if not self._has_worked and request.is_known and not (request.messages or request.is_resume):
            self._begin_with(self._tail)  # a client that reconnects asks nothing, and gets the history
        elif not self._has_worked and not request.messages:
            self._is_undecided = True
        else:
            self._take_results()

    def conclude(self) -> None:
        """Ids can change from one snapshot to the next, so calls without results and answers come from the last."""
        if self._is_undecided:
            self._is_undecided = False
            self._take_results()
        self._take_open_calls()
        streamed = self._messages.streamed
        answers = [each for each in self._new() if each.get("role") == ASSISTANT]
        answers = [each for each in answers if each.get("content")]
        answers = answers[_forgotten(answers, self._messages.answers) :]
        if not self._totals.meter.chunks or any(identifier(each, "id") in streamed for each in answers):
            for answer in answers:
                key = identifier(answer, "id")
                said = text_of(answer.get("content"))
                if key not in streamed:
                    self._artifacts.add_media(answer.get("content"))
                    if said:
                        seen = self._first_seen[hash(said)]
                        self._messages.add_whole(key, said, seen, has_span=key not in self._graph.written)
        if self._prompt_id:
            self._thread.prompt_id = self._prompt_id
            self._thread.seen = frozenset(map(_mark, self._tail[-IDS_REMEMBERED:]))
        self._old.update(map(_mark, self._tail))

    def describe(self, attributes: Attributes) -> None:
        if self._length is not None:
            attributes[names.HISTORY_MESSAGES] = self._length + self._added
        attributes[names.HISTORY_GROWTH] = max(len(self._tail) - self._old_length, 0) + self._added

    def _begin_with(self, tail: list[Record]) -> None:
        self._old.update(map(_mark, tail))
        self._old_length = max(self._old_length, len(tail))
        asked = _calls_in(tail)
        self._old_calls |= Counter(tool for tool, _ in asked.values())
        for call_id, call in asked.items():
            if call_id not in self._calls.answered:
                self._calls.carried[call_id] = call

    def _own(self, tail: list[Record]) -> list[Record]:
        """Runs that share a thread at one time get each other's messages. RAW events say which this run wrote."""
        calls = {*self._calls.index, *self._calls.carried, *self._written_calls(tail)}
        return [each for each in tail if self._is_written(each) or identifier(each, "toolCallId") in calls]

    def _is_written(self, message: Record) -> bool:
        return identifier(message, "id") in self._graph.written

    def _written_calls(self, tail: list[Record]) -> dict[str, tuple[str, Any]]:
        return _calls_in(list(filter(self._is_written, tail)))

    def _open_call(self, call_id: str, tool: str) -> tuple[Call, bool]:
        """Also says whether it may be another run's: the model calls are known, and none of them asked for it."""
        is_own = not self._graph.has_model_calls or call_id in self._calls.carried
        is_own = is_own or call_id in self._written_calls(self._tail)
        return self._calls.open(call_id, tool, ""), not is_own

    def _new(self) -> list[Record]:
        return [message for message in self._tail if _mark(message) not in self._old]

    def _take_results(self) -> None:
        calls = self._calls
        asked = _calls_in(self._tail)
        results = [message for message in self._tail if message.get("role") == "tool"]
        in_order = list(asked.values())
        for position, result in list(enumerate(results))[_forgotten(results, calls.answers) :]:
            call_id = identifier(result, "toolCallId")
            call = calls.index.get(call_id)
            if call is not None and call.is_answered:
                calls.note_failure(call, result)
            elif call is not None or not (_mark(result) in self._old or call_id in calls.answered or not call_id):
                # LlamaIndex gives the calls in a snapshot new ids, but not their results.
                is_guess = call is None and call_id not in asked and position < len(in_order)
                tool, arguments = in_order[position] if is_guess else asked.get(call_id, ("", None))
                call, is_doubtful = (call, False) if call else self._open_call(call_id, tool)
                call.arguments = call.arguments or arguments
                calls.answer(call, result)
                call.set({names.MATCH: (is_guess or is_doubtful) and GUESS})
                self._artifacts.add_media(result.get("content"))
                self._old.add(_mark(result))

    def _take_open_calls(self) -> None:
        calls = self._calls
        asked = _calls_in(self._tail)
        known = calls.by_tool + self._old_calls
        missing = Counter(tool for tool, _ in asked.values()) - known
        for call_id, (tool, arguments) in reversed(asked.items()):
            if missing[tool] > 0 and not (
                call_id in calls.index or call_id in calls.answered or call_id in calls.carried
            ):
                missing[tool] -= 1
                call, is_doubtful = self._open_call(call_id, tool)
                call.arguments = arguments
                call.set({names.MATCH: is_doubtful and GUESS})


def _forgotten(messages: list[Record], seen: int) -> int:
    """How many of the first may have had their spans already, though their ids are no longer remembered."""
    return min(max(seen - IDS_REMEMBERED, 0), max(len(messages) - IDS_REMEMBERED, 0))


def _mark(message: Record) -> str:
    """A result is known by its call, since the client and the server each give it an id of their own."""
    if message.get("role") == "tool":
        return f"result {identifier(message, 'toolCallId')}"
    return identifier(message, "id")


def _calls_in(messages: list[Record]) -> dict[str, tuple[str, Any]]:
    return {
        call_id: (text(function, "name"), function.get("arguments"))
        for message in messages
        for call in objects(message.get("toolCalls"))
        for call_id, function in [(identifier(call, "id"), mapping(call, "function") or call)]
        if call_id
    }
