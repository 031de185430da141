"""Finds a run's work in MESSAGES_SNAPSHOT events. Some servers show calls, results and answers nowhere else.

A snapshot holds the thread's whole history. Only its tail, which is all that follows the user's last message, can be
this run's work. Even there, a message is old if the run began with it.
"""

from collections import Counter

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Attributes
from otel_bridge.sources.ag_ui.assembly.calls import RequestedCall, ToolCallDraft
from otel_bridge.sources.ag_ui.assembly.events import camel_objects
from otel_bridge.sources.ag_ui.assembly.messages import ASSISTANT
from otel_bridge.sources.ag_ui.assembly.payloads import text_of
from otel_bridge.sources.ag_ui.assembly.request import RunRequest, hash_of_text, split_at_prompt
from otel_bridge.sources.ag_ui.assembly.threads import ConversationThread
from otel_bridge.sources.ag_ui.assembly.trackers import RunTrackers
from otel_bridge.sources.ag_ui.assembly.tree import IDS_REMEMBERED, EventTime


class HistoryTracker:
    """Compares snapshots with what was streamed, and gives the other trackers whatever they have not seen."""

    def __init__(self, trackers: RunTrackers, request: RunRequest, thread: ConversationThread) -> None:
        self._trackers = trackers
        self._calls = trackers.calls
        self._graph = trackers.graph
        self._request = request
        self._thread = thread

        # These describe the messages that are no work of this run, or that it has dealt with.
        self._old_keys: set[str] = set()
        self._old_calls_by_tool: Counter[str] = Counter()
        self._old_tail_length = 0

        # These describe the latest snapshot.
        self._prompt_id = ""
        self._tail: list[Record] = []
        self._first_seen_by_text_hash: dict[int, EventTime] = {}
        # A snapshot that comes before any work may be the old history, or may be the run's whole output.
        self._is_snapshot_undecided = False
        self._has_seen_work = False

        # These count the thread's messages.
        self._known_length = request.message_count if request.is_known else None
        self._added_since_snapshot = 0
        self._counted_ids: Recent[str, bool] = Recent(IDS_REMEMBERED)

        for call_id, tool in thread.suspended_calls.items():
            self._calls.inherited[call_id] = RequestedCall(tool)
        self._mark_as_old(request.tail)

    def note_work(self) -> None:
        """Note that the agent did something, which shows that an undecided snapshot was the old history."""
        self._has_seen_work = True
        if self._is_snapshot_undecided:
            self._is_snapshot_undecided = False
            self._mark_as_old(self._tail)

    def note_message(self, message_id: str) -> None:
        """Note that the agent added a message to the thread. A message without an id always counts as a new one."""
        self.note_work()
        if not message_id or message_id not in self._counted_ids:
            self._counted_ids[message_id] = True
            self._added_since_snapshot += 1

    def on_snapshot(self, event: Record) -> None:
        if type(event.get("messages")) is not list:
            return
        if self._is_snapshot_undecided:
            self.note_work()
        self._store_snapshot(camel_objects(event["messages"]))
        request = self._request
        # Clients that leave the history to the server send none when they resume, so the thread must say what is old.
        if self._prompt_id and self._prompt_id == self._thread.prompt_id and not request.prompt_length:
            seen = self._thread.seen_since_prompt
            self._mark_as_old([message for message in self._tail if _key_of(message) in seen])
        if self._has_seen_work or request.message_count:
            self._take_results()
        elif request.is_known and not request.is_resume:
            self._mark_as_old(self._tail)  # A client that reconnects asks nothing, and gets the history.
        else:
            self._is_snapshot_undecided = True

    def conclude(self) -> None:
        """Take calls without results, and answers, from the last snapshot. A second call adds nothing.

        They wait for the end of the run, because their ids can change from one snapshot to the next.
        """
        if self._is_snapshot_undecided:
            self._is_snapshot_undecided = False
            self._take_results()
        self._take_calls_without_results()
        self._take_answers()
        if self._prompt_id:
            self._thread.prompt_id = self._prompt_id
            self._thread.seen_since_prompt = frozenset(map(_key_of, self._tail[-IDS_REMEMBERED:]))
        self._old_keys.update(map(_key_of, self._tail))

    def add_attributes(self, attributes: Attributes) -> None:
        """Add the length of the history, and how much the run added to it, to the run's attributes."""
        if self._known_length is not None:
            attributes[names.HISTORY_MESSAGES] = self._known_length + self._added_since_snapshot
        added_before_snapshot = max(len(self._tail) - self._old_tail_length, 0)
        attributes[names.HISTORY_GROWTH] = added_before_snapshot + self._added_since_snapshot

    def _store_snapshot(self, messages: list[Record]) -> None:
        prompt, tail = split_at_prompt(messages)
        own_prompt_hash = self._request.prompt_hash
        is_foreign_prompt = own_prompt_hash is not None and own_prompt_hash != hash_of_text(prompt)
        if is_foreign_prompt and self._graph.has_model_calls:
            tail = self._own_messages(tail)
        self._prompt_id = identifier(prompt, "id")
        self._tail = tail
        self._known_length = len(messages)
        self._added_since_snapshot = 0

        seen_before = self._first_seen_by_text_hash
        self._first_seen_by_text_hash = {}
        now = self._trackers.tree.now
        for message in tail:
            self._counted_ids[identifier(message, "id")] = True
            text_hash = hash_of_text(message)
            self._first_seen_by_text_hash[text_hash] = seen_before.get(text_hash, now)

    def _mark_as_old(self, tail: list[Record]) -> None:
        """Record that the run began with these messages. It may still give the results of the calls in them."""
        self._old_keys.update(map(_key_of, tail))
        self._old_tail_length = max(self._old_tail_length, len(tail))
        requested = _calls_in(tail)
        self._old_calls_by_tool |= Counter(call.tool for call in requested.values())
        for call_id, call in requested.items():
            if call_id not in self._calls.answered_ids:
                self._calls.inherited[call_id] = call

    def _own_messages(self, tail: list[Record]) -> list[Record]:
        """Keep what RAW events show to be this run's. Runs that share a thread at one time see each other's work."""
        call_ids = {*self._calls.by_id, *self._calls.inherited, *self._own_calls(tail)}
        return [message for message in tail if self._is_own(message) or identifier(message, "toolCallId") in call_ids]

    def _is_own(self, message: Record) -> bool:
        """Tell whether a model call of this run wrote a message."""
        return identifier(message, "id") in self._graph.written_message_ids

    def _own_calls(self, tail: list[Record]) -> dict[str, RequestedCall]:
        return _calls_in([message for message in tail if self._is_own(message)])

    def _may_be_foreign(self, call_id: str) -> bool:
        """Tell whether a call may be another run's, since this run's model calls are known and none asked for it."""
        if not self._graph.has_model_calls or call_id in self._calls.inherited:
            return False
        return call_id not in self._own_calls(self._tail)

    def _take_results(self) -> None:
        """Finish the calls whose results are in the latest snapshot, and open those that were never streamed."""
        calls = self._calls
        requested = _calls_in(self._tail)
        requested_in_order = list(requested.values())
        results = [message for message in self._tail if message.get("role") == "tool"]
        for position in range(_count_forgotten(results, calls.result_count), len(results)):
            result = results[position]
            call_id = identifier(result, "toolCallId")
            request = requested.get(call_id, RequestedCall())
            call = calls.by_id.get(call_id)
            if call is not None:
                if call.has_result:
                    calls.note_failure(call, result)
                else:
                    self._set_result(call, request, result, is_guess=False)
                continue
            if not call_id or call_id in calls.answered_ids or _key_of(result) in self._old_keys:
                continue
            is_guess = self._may_be_foreign(call_id)
            # LlamaIndex gives the calls in a snapshot new ids, but not their results. So they are paired by position.
            if call_id not in requested and position < len(requested_in_order):
                request = requested_in_order[position]
                is_guess = True
            self._set_result(calls.open(call_id, request.tool, ""), request, result, is_guess=is_guess)

    def _set_result(self, call: ToolCallDraft, request: RequestedCall, result: Record, *, is_guess: bool) -> None:
        call.arguments = call.arguments or request.arguments
        self._calls.set_result(call, result)
        if is_guess:
            call.set_guessed(True)
        self._trackers.artifacts.add_media(result.get("content"))
        self._old_keys.add(_key_of(result))

    def _take_calls_without_results(self) -> None:
        """Open the calls that only the snapshot has. They are counted by tool, since their ids may have changed."""
        calls = self._calls
        requested = _calls_in(self._tail)
        known_by_tool = calls.count_by_tool + self._old_calls_by_tool
        missing_by_tool = Counter(call.tool for call in requested.values()) - known_by_tool
        for call_id, request in reversed(requested.items()):
            is_known = call_id in calls.by_id or call_id in calls.answered_ids or call_id in calls.inherited
            if is_known or missing_by_tool[request.tool] <= 0:
                continue
            missing_by_tool[request.tool] -= 1
            call = calls.open(call_id, request.tool, "")
            call.arguments = request.arguments
            if self._may_be_foreign(call_id):
                call.set_guessed(True)

    def _take_answers(self) -> None:
        """Add the assistant's messages that only the snapshot has."""
        messages = self._trackers.text
        answers = [message for message in self._tail if self._is_new_answer(message)]
        answers = answers[_count_forgotten(answers, messages.streamed_count) :]
        # If text was streamed but no id matches, the snapshot has the same answers under new ids.
        has_matching_id = any(identifier(answer, "id") in messages.streamed_ids for answer in answers)
        if self._trackers.totals.meter.chunks and not has_matching_id:
            return
        for answer in answers:
            message_id = identifier(answer, "id")
            if message_id in messages.streamed_ids:
                continue
            self._trackers.artifacts.add_media(answer.get("content"))
            if body := text_of(answer.get("content")):
                first_seen = self._first_seen_by_text_hash[hash_of_text(answer)]
                # If a known model call wrote the answer, that call's span stands for it.
                messages.add_unstreamed(message_id, body, first_seen, has_span=not self._is_own(answer))

    def _is_new_answer(self, message: Record) -> bool:
        is_answer = message.get("role") == ASSISTANT and bool(message.get("content"))
        return is_answer and _key_of(message) not in self._old_keys


def _count_forgotten(messages: list[Record], seen_count: int) -> int:
    """Return how many of the first messages may have had their spans, although their ids are no longer remembered."""
    return max(min(seen_count, len(messages)) - IDS_REMEMBERED, 0)


def _key_of(message: Record) -> str:
    """Return what identifies a message from one snapshot or request to the next."""
    # A result is known by its call, since the client and the server each give it an id of their own.
    if message.get("role") == "tool":
        return f"result {identifier(message, 'toolCallId')}"
    return identifier(message, "id")


def _calls_in(messages: list[Record]) -> dict[str, RequestedCall]:
    """Return the calls that some messages ask for, by their ids."""
    requested = {}
    for message in messages:
        for call in camel_objects(message.get("toolCalls")):
            if call_id := identifier(call, "id"):
                function = mapping(call, "function") or call
                requested[call_id] = RequestedCall(text(function, "name"), function.get("arguments"))
    return requested
