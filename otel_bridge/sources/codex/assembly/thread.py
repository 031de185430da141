"""This module follows one thread: it finds where each turn begins and ends, and passes each record to its turn."""

import re
from collections.abc import Callable
from typing import Any

from otel_bridge.assembly.builder import INTERRUPTED, EndStatus, reasoning_part, text_part, tool_call_part
from otel_bridge.assembly.fields import label, mapping, text
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.model.span import Outcome
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.codex.assembly import SERVICE, items, tools
from otel_bridge.sources.codex.assembly.calls import ToolCalls
from otel_bridge.sources.codex.assembly.copies import CopyFilter
from otel_bridge.sources.codex.assembly.headers import Header
from otel_bridge.sources.codex.assembly.hook_facts import TurnFacts
from otel_bridge.sources.codex.assembly.items import TimedItem
from otel_bridge.sources.codex.assembly.outputs import ToolOutput, read_output
from otel_bridge.sources.codex.assembly.records import Line, Payload, TokenInfo, text_of
from otel_bridge.sources.codex.assembly.state import SessionState, ThreadState
from otel_bridge.sources.codex.assembly.turn import Turn

_NO_SIGNS_OF_WORK = ("session_meta", "turn_context")  # A resume can write these long after a turn was killed.
_TASK = re.compile(r"Task name: (.*)\n(?s:.*?)Payload:\n((?s:.*))")
_STEERING_PAUSE = 2 * SECOND  # A prompt that was typed into a running turn is recorded right after a tool's output.
_INJECTED_CONTEXT = re.compile(r"\s*(?:<(?:environment_context|user_instructions|turn_aborted)>|# AGENTS\.md)")
_STATED_DIRECTORY = re.compile(r"<cwd>(.+?)</cwd>")

Handler = Callable[["Thread", Payload, int, Location], None]


class Thread:
    """Assembles the turns of one thread. `on_subagent_turn` gets each new turn of a subagent, with its first record."""

    def __init__(
        self, session: SessionState, header: Header, on_subagent_turn: Callable[["Thread", Turn, Payload], None]
    ) -> None:
        self.state = ThreadState(header, cwd=header.cwd)
        self.turn: Turn | None = None
        self.last_ns = 0  # This is the time of the latest record.
        self._session = session
        self._builder = session.builder
        self._on_subagent_turn = on_subagent_turn
        self._copies: CopyFilter | None = None
        self._repeated_turn_id: str | None = None  # This is set within a turn that has been read before.

    @property
    def deadline_ns(self) -> int | None:
        if self.turn is None:
            return None
        return self.last_ns + (CALL_TIMEOUT if self.turn.calls.open else IDLE_TIMEOUT)

    @property
    def is_past_copies(self) -> bool:
        return self._copies is None

    def begin_file(self, header: Header) -> None:
        """Note that the lines that follow are those of a file from its start. A revert gives a thread a second one."""
        self.state.header = header
        self._builder.times_are_unknown = header.is_bare
        self.state.cwd = header.cwd or self.state.cwd
        self._copies = None if header.is_bare else CopyFilter(header)
        if header.continues_history:
            self.state.total = None

    def feed(self, line: Line, payload: Payload, handler: Handler, time_ns: int, location: Location) -> None:
        """Take the next record, with its entry in `HANDLERS`."""
        if self._copies is not None:
            is_copy = self._copies.is_copy(line, payload, time_ns)
            if self._copies.is_done:
                self._copies = None
            if is_copy:
                self._inherit(payload)
                return
        if self._repeated_turn_id is not None and not self._may_begin_turn(payload):
            return
        handler(self, payload, time_ns, location)
        if time_ns > self.last_ns and self.turn is not None and line.type not in _NO_SIGNS_OF_WORK:
            self.last_ns = time_ns

    def close(self, exited_ns: int | None = None) -> None:
        """End the turn that is open, for which no record has come."""
        if self.turn is not None:
            self.turn.close(self.last_ns, exited_ns)
            self.turn = None

    def _inherit(self, payload: Payload) -> None:
        """Take from a copy what the thread's own records go on from."""
        if payload.info is not None:
            self.state.total = payload.info.total_token_usage
        self.state.model = payload.model or self.state.model

    def _may_begin_turn(self, record: Payload) -> bool:
        """Say whether a record can end the repeat of a turn. Where turns have no ids, each prompt begins one."""
        is_prompt = record.is_prompt or record.role == "user"
        is_header = not record.type and record.id is not None
        return is_header or record.type == "task_started" or (is_prompt and not self._repeated_turn_id)

    def _begin_turn(self, record: Payload, time_ns: int, location: Location) -> Turn | None:
        """Begin a turn, unless it has been read before."""
        turn_id = record.turn_id or ""
        place = turn_id if turn_id and not can_repeat(turn_id) else f"{turn_id} {time_ns}"
        span_id = ids.span_id(SERVICE, self.state.header.thread_id, "turn", place)
        if not self._builder.claim(span_id):
            self._repeated_turn_id = turn_id
            self._builder.out.report(Rule.DUPLICATE, location, "the turn was recorded before")
            return None
        self._repeated_turn_id = None
        self.close()
        self.turn = turn = Turn(self._session, self.state, turn_id, span_id, time_ns, location)
        self.last_ns = time_ns
        turn.states_errors = record.root_turn_id is not None
        if self.state.header.parent_id:
            self._on_subagent_turn(self, turn, record)
        return turn

    def _turn_for_work(self, time_ns: int, location: Location) -> Turn | None:
        return self.turn or self._begin_turn(Payload(), time_ns, location)

    def _on_header(self, record: Payload, time_ns: int, location: Location) -> None:
        """Look for copies anew where a file begins a second time. Its own header was read with the file."""
        if self._copies is None and record.id == self.state.header.thread_id:
            self._copies = CopyFilter(self.state.header)

    def _on_turn_start(self, record: Payload, time_ns: int, location: Location) -> None:
        if record.turn_id:
            self._begin_turn(record, time_ns, location)

    def _on_turn_end(self, record: Payload, time_ns: int, location: Location) -> None:
        turn = self.turn
        if turn is None or (turn.id and record.turn_id and turn.id != record.turn_id):
            if record.turn_id and record.turn_id not in self._session.turns:
                self._builder.out.report(Rule.END_WITHOUT_START, location, "the turn that ends here has no start")
            return
        self.turn = None
        if record.type == "turn_aborted":
            turn.finish(time_ns, INTERRUPTED)
        else:
            turn.complete(time_ns, _status_of_error(record.error), record.last_agent_message)

    def _on_context(self, record: Payload, time_ns: int, location: Location) -> None:
        state = self.state
        turn = self.turn
        if turn is not None and not turn.id:
            if turn.responses.has_answered:
                self.close()
            else:
                turn.responses.note_request(time_ns)
        state.model = record.model or state.model
        state.cwd = record.cwd or state.cwd
        state.asks_a_person = record.approval_policy != "never" and record.approvals_reviewer in (None, "user")

    def _on_prompt_event(self, record: Payload, time_ns: int, location: Location) -> None:
        if record.kind in (None, "plain"):
            self._add_prompt(record.message or "", time_ns, location, record.prompt_length)

    def _add_prompt(self, words: str, time_ns: int, location: Location, length: int = 0) -> None:
        turn = self.turn
        if turn is None or self._repeated_turn_id is not None or not (turn.id or self._steers(turn, time_ns)):
            turn = self._begin_turn(Payload(), time_ns, location)
        if turn is not None:
            turn.add_prompt(words, time_ns, length=length)

    def _steers(self, turn: Turn, time_ns: int) -> bool:
        """Say whether a prompt joins a turn that has no recorded end."""
        is_at_once = not self.state.header.is_bare and 0 <= time_ns - self.last_ns < _STEERING_PAUSE
        return is_at_once and turn.responses.awaits_reply

    def _on_message(self, record: Payload, time_ns: int, location: Location) -> None:
        if record.role == "assistant":
            self._on_reply(record, time_ns, location)
        elif record.role == "user":
            # Only bare items come here, since their format has no other record of a prompt.
            words = text_of(record.content)
            if not _INJECTED_CONTEXT.match(words):
                self._add_prompt(words, time_ns, location)
            elif directory := _STATED_DIRECTORY.search(words):
                self.state.cwd = directory[1]

    def _on_reply(self, record: Payload, time_ns: int, location: Location) -> None:
        turn = self._turn_for_work(time_ns, location)
        if turn is None:
            return
        part = None
        if self._builder.keeps_content:
            part = text_part(text_of(record.content))
            turn.note_reply(part["content"])
        turn.responses.note_item(time_ns, part)
        turn.responses.has_answered = record.phase != "commentary"

    def _on_reasoning(self, record: Payload, time_ns: int, location: Location) -> None:
        if turn := self._turn_for_work(time_ns, location):
            words = text_of(record.summary) if self._builder.keeps_content else ""
            turn.responses.note_item(time_ns, reasoning_part(words) if words else None)

    def _on_agent_message(self, record: Payload, time_ns: int, location: Location) -> None:
        """Take a message from another thread. The first one in a turn without a prompt is its task."""
        turn = self.turn
        if turn is None:
            return
        if turn.has_prompt or turn.responses.has_begun or not self.state.header.parent_id:
            turn.responses.note_ready(time_ns)
        else:
            words = text_of(record.content)
            task = _TASK.search(words)  # Its words are usually encrypted, which leaves its name.
            turn.add_prompt((task[2] or task[1]) if task else words, time_ns, "agent")

    def _on_call(self, record: Payload, time_ns: int, location: Location) -> None:
        turn = self._turn_for_work(time_ns, location)
        if turn is None:
            return
        name = tools.tool_name(record.namespace, record.name or record.type.removesuffix("_call"))
        call_id = record.call_id or record.id or ""
        arguments = record.arguments or record.input or record.action
        start_ns = time_ns
        if not self.state.header.is_from_hooks:
            part = tool_call_part(call_id, name, tools.decoded(arguments)) if self._builder.keeps_content else None
            is_hosted = record.type in _HOSTED_CALLS
            before_ns = turn.responses.note_item(time_ns, part, is_call=not is_hosted)
            if is_hosted:
                start_ns = before_ns
        turn.calls.begin(turn.run(), call_id, name, arguments, start_ns, location)
        if record.type in _HOSTED_CALLS:
            status = EndStatus(Outcome.ERROR, "tool_error") if record.status == "failed" else EndStatus(Outcome.OK)
            turn.calls.end(turn.run(), call_id, ToolOutput("", status), time_ns)

    def _on_output(self, record: Payload, time_ns: int, location: Location) -> None:
        turn = self.turn
        call_id = record.call_id or ""
        output = read_output(record.output)
        if record.type == "tool_search_output":
            output.text = bytes(record.tools).decode(errors="replace")
        if turn is not None and turn.calls.open and turn.calls.end(turn.run(), call_id, output, time_ns):
            turn.responses.note_input(time_ns)
        elif not self.state.has_seen(call_id) and call_id not in self.state.awaited_items:
            self._builder.out.report(Rule.END_WITHOUT_START, location, f"the output of {call_id} has no call")
            if turn := self._turn_for_work(time_ns, location):
                turn.calls.add_output_alone(turn.run(), call_id, output, time_ns)
                turn.responses.note_input(time_ns)

    def _on_item(self, record: Payload, time_ns: int, location: Location) -> None:
        item = record.item
        if item is None:
            return
        start_ns = (record.started_at_ms or 0) * MILLISECOND
        end_ns = (record.completed_at_ms or 0) * MILLISECOND or time_ns
        if item.type in items.TOOL_ITEMS:
            self._add_tool_item(TimedItem(item, start_ns, end_ns), record.turn_id, location)
        elif item.type == "UserMessage":
            self._add_prompt(text_of(item.content), time_ns, location)
        elif item.type == "ContextCompaction" and self.turn is not None:
            self.turn.note_compaction_times(start_ns, end_ns)
        elif item.type == "HookPrompt" and self.turn is not None:
            self.turn.responses.note_input(time_ns)

    def _on_legacy_item(self, record: Payload, time_ns: int, location: Location) -> None:
        self._add_tool_item(TimedItem(items.item_of_event(record), 0, time_ns), record.turn_id, location)

    def _add_tool_item(self, timed: TimedItem, turn_id: str | None, location: Location) -> None:
        item = timed.item
        turn = self.turn
        if turn is not None and turn.calls.note_item(timed):
            return
        if self.state.has_seen(item.id) or item.id in self.state.awaited_items or not items.is_call_of_its_own(item):
            return
        earlier_turn = self._session.turns.get(turn_id) if turn_id else None
        if earlier_turn is not None and (turn is None or turn.id != turn_id):
            calls = ToolCalls(self._session, self.state, TurnFacts(), turn_id or "")
            calls.add_item_alone(earlier_turn, timed)
        elif turn := self._turn_for_work(timed.end_ns, location):
            run = turn.run("shell" if item.source == "user_shell" else "unknown")
            turn.calls.add_item_alone(run.anchor, timed)

    def _on_usage_record(self, record: Payload, time_ns: int, location: Location) -> None:
        response_id = record.response_id or ""
        if record.usage == self.state.recorded_usage and self.state.has_seen(response_id):
            self._builder.out.report(Rule.DUPLICATE, location, f"the usage of {response_id} was recorded before")
            return
        self.state.recorded_usage = record.usage
        self.state.model = record.model or self.state.model
        if turn := self._turn_for_work(time_ns, location):
            turn.responses.note_usage(time_ns, record.usage, response_id, items_may_follow=False)

    def _on_token_count(self, record: Payload, time_ns: int, location: Location) -> None:
        """Take a `token_count`, which gives usage only if it differs from all that has been counted."""
        state = self.state
        info = record.info or TokenInfo()
        total = info.total_token_usage
        last = info.last_token_usage
        is_streaming = self.turn is not None and self.turn.responses.is_streaming
        # The first count of a file that goes on from another can repeat that file's last.
        may_be_inherited = state.total is None and (state.header.is_fork or state.header.continues_history)
        is_new = total != state.total and last != state.recorded_usage and (is_streaming or not may_be_inherited)
        state.total = total or state.total

        if last is not None and last.input_tokens and is_new:
            if turn := self._turn_for_work(time_ns, location):
                turn.responses.note_usage(time_ns, last, "", items_may_follow=not (turn.id or is_streaming))
        elif self.turn is None:
            return
        elif last is not None and not last.input_tokens:
            self.turn.note_context_size(last.total_tokens)
        elif is_streaming and self.turn.states_errors:
            self.turn.responses.note_end_without_usage(time_ns)

    def _on_compacted(self, record: Payload, time_ns: int, location: Location) -> None:
        if turn := self._turn_for_work(time_ns, location):
            turn.begin_compaction(record, time_ns)


def _status_of_error(error: Any) -> EndStatus | None:
    """Read the `error` of a turn. Its kind is a word, or an object with that word as its only key."""
    if not isinstance(error, dict):
        return None
    kind = label(error, "codex_error_info") or label({"key": next(iter(mapping(error, "codex_error_info")), "")}, "key")
    return EndStatus(Outcome.ERROR, "api_error" if kind in ("", "other") else kind, text(error, "message"))


_HOSTED_CALLS = ("web_search_call", "image_generation_call")  # The provider runs these within its response.
_CALLS = ("function_call", "custom_tool_call", "tool_search_call", "local_shell_call", *_HOSTED_CALLS)
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")

# The keys are the types of a line and of its payload.
HANDLERS: dict[tuple[str, str], Handler] = {
    ("session_meta", ""): Thread._on_header,
    ("turn_context", ""): Thread._on_context,
    ("token_usage_record", ""): Thread._on_usage_record,
    ("compacted", ""): Thread._on_compacted,
    ("event_msg", "task_started"): Thread._on_turn_start,
    ("event_msg", "task_complete"): Thread._on_turn_end,
    ("event_msg", "turn_aborted"): Thread._on_turn_end,
    ("event_msg", "user_message"): Thread._on_prompt_event,
    ("event_msg", "item_completed"): Thread._on_item,
    ("event_msg", "token_count"): Thread._on_token_count,
    ("response_item", "message"): Thread._on_message,
    ("response_item", "reasoning"): Thread._on_reasoning,
    ("response_item", "agent_message"): Thread._on_agent_message,
    **{("event_msg", name): Thread._on_legacy_item for name in items.LEGACY_EVENTS},
    **{("response_item", name): Thread._on_call for name in _CALLS},
    **{("response_item", name): Thread._on_output for name in _OUTPUTS},
}
