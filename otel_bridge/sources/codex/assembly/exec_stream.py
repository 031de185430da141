"""This module assembles the output of `codex exec --json`.

That output has no times, no prompts, no model and no ids of turns. Each turn ends with the thread's running total of
tokens. So a turn is known by a digest of its events, and its model calls are one span with the growth of that total.
"""

import shlex
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, AgentRun, EndStatus, ModelCall, SpanBuilder
from otel_bridge.assembly.fields import mapping, objects, text
from otel_bridge.assembly.lenient_json import fit, to_json
from otel_bridge.assembly.turns import IDLE_TIMEOUT, describe_open
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Outcome
from otel_bridge.model.times import MICROSECOND
from otel_bridge.sources.codex.assembly import SERVICE
from otel_bridge.sources.codex.assembly.headers import time_of_id
from otel_bridge.sources.codex.assembly.items import TimedItem, call_of_item
from otel_bridge.sources.codex.assembly.records import Item, TokenUsage
from otel_bridge.sources.codex.assembly.responses import DEFAULT_PROVIDER

_ITEM_TYPES = {
    "command_execution": "CommandExecution",
    "file_change": "FileChange",
    "mcp_tool_call": "McpToolCall",
    "collab_tool_call": "CollabAgentToolCall",
    "web_search": "WebSearch",
}
_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")
_ITEM_DECODER = msgspec.json.Decoder(Item)
_USAGE_DECODER = msgspec.json.Decoder(TokenUsage)


def is_exec_event(record: dict[str, Any]) -> bool:
    """Say whether a record is one with which the output of `codex exec --json` can be told."""
    kind = record.get("type")
    return (kind == "thread.started" and "thread_id" in record) or (kind in _ITEM_EVENTS and "item" in record)


class _Turn(msgspec.Struct):
    """Holds a turn until its end, since its id depends on all of it."""

    location: Location
    digest: blake2b = field(default_factory=blake2b)
    items: dict[str, Record] = field(default_factory=dict)
    open_items: set[str] = field(default_factory=set)
    reply: str = ""


class _Thread(msgspec.Struct):
    builder: SpanBuilder
    clock_ns: int  # These times only keep the order.
    total: TokenUsage = field(default_factory=TokenUsage)

    def tick(self) -> int:
        self.clock_ns += MICROSECOND
        return self.clock_ns


class ExecStreamAssembler:
    """Assembles streams. It leaves out the threads in `known_threads`, whose rollouts are read too and say more."""

    def __init__(self, known_threads: frozenset[str], out: Output, options: Options) -> None:
        self._known_threads = known_threads
        self._out = out
        self._options = options
        self._threads: dict[str, _Thread] = {}
        self._thread_id = ""
        self._modified_ns = 0
        self._turn: _Turn | None = None

    def begin(self, file: FileInfo) -> None:
        self.close()
        self._thread_id = ""
        self._modified_ns = file.modified_ns

    def feed(self, record: Record, location: Location) -> None:
        kind = text(record, "type")
        if kind in ("thread.started", "turn.started"):
            self.close()
            self._thread_id = text(record, "thread_id") or self._thread_id
        is_end = kind in ("turn.completed", "turn.failed")
        if self._thread_id in self._known_threads or not (is_end or kind in ("turn.started", *_ITEM_EVENTS)):
            return
        item = mapping(record, "item")
        if self._turn is None and item.get("type") == "error":
            return  # Warnings about the settings come before the turn.

        turn = self._turn = self._turn or _Turn(location)
        turn.digest.update(msgspec.json.encode(record, order="sorted"))
        if kind == "turn.failed":
            self._finish(EndStatus(Outcome.ERROR, "api_error", text(mapping(record, "error"), "message")))
        elif kind == "turn.completed":
            total, _ = fit(mapping(record, "usage"), _USAGE_DECODER)
            self._finish(SUCCESS, total)
        elif item.get("type") == "agent_message":
            turn.reply = text(item, "text")
        elif text(item, "type") in _ITEM_TYPES:
            turn.items[text(item, "id")] = item
            turn.open_items.add(text(item, "id"))
            if kind == "item.completed":
                turn.open_items.remove(text(item, "id"))

    def advance(self, now_ns: int) -> list[str]:
        if self._turn is not None and now_ns < self._modified_ns + IDLE_TIMEOUT:
            return [describe_open("a round", self._thread_id, self._modified_ns)]
        self.close()
        return []

    def close(self) -> None:
        if self._turn is not None:
            self._out.report(Rule.START_WITHOUT_END, self._turn.location, "the turn never ends")
            self._finish(UNFINISHED)

    def _finish(self, status: EndStatus, total: TokenUsage | None = None) -> None:
        turn = self._turn
        self._turn = None
        if turn is None:
            return
        thread = self._current_thread()
        span_id = ids.span_id(SERVICE, self._thread_id, "exec", turn.digest.hexdigest())
        if not thread.builder.claim(span_id):
            self._out.report(Rule.DUPLICATE, turn.location, "the turn was recorded before")
            return

        run = thread.builder.open_round(ids.trace_id(span_id.hex()), span_id, thread.tick())
        run.reply = turn.reply
        if total is not None:
            call = ModelCall(ids.span_id(span_id.hex()), thread.tick(), thread.clock_ns, provider=DEFAULT_PROVIDER)
            call.usage = _growth(thread.total, total).as_usage()
            call.usage.is_sum = True
            thread.total = total
            run.add_model_call(call)
        for item_id, fields in turn.items.items():
            _add_call(run, fields, thread.tick(), is_open=item_id in turn.open_items)
        run.finish(thread.clock_ns, status)

    def _current_thread(self) -> _Thread:
        if self._thread_id not in self._threads:
            builder = SpanBuilder(SERVICE, self._thread_id, self._out, self._options)
            builder.times_are_unknown = True
            self._threads[self._thread_id] = _Thread(builder, time_of_id(self._thread_id) or self._modified_ns)
        return self._threads[self._thread_id]


def _add_call(run: AgentRun, fields: Record, time_ns: int, *, is_open: bool) -> None:
    changes = {text(change, "path"): change.get("kind") for change in objects(fields, "changes")}
    as_in_a_rollout = {"type": _ITEM_TYPES[fields["type"]], "changes": changes, "command": _words_of(fields)}
    item, _ = fit(fields | as_in_a_rollout, _ITEM_DECODER)
    if prompt := text(fields, "prompt"):
        item.arguments = msgspec.Raw(to_json({"prompt": prompt}))
    span_id = ids.span_id(run.span_id.hex(), item.id)
    call = call_of_item(TimedItem(item, time_ns, time_ns), span_id, with_summary=run.builder.keeps_summaries)
    if is_open:
        call.status = UNFINISHED
    run.add_tool_call(call)


def _words_of(fields: Record) -> list[str] | str:
    try:
        return shlex.split(text(fields, "command"))
    except ValueError:
        return text(fields, "command")


def _growth(before: TokenUsage, total: TokenUsage) -> TokenUsage:
    """Return what a turn has added to the total. Some older versions begin again at zero in each process."""
    pairs = zip(msgspec.structs.astuple(total), msgspec.structs.astuple(before), strict=True)
    differences = [after - earlier for after, earlier in pairs]
    return total if min(differences) < 0 else TokenUsage(*differences)
