"""Sends each line of a round log to its process. A log reaches 1 GB, so `feed` is written for speed."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.fields import identifier, text
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.assembly.turns import IDLE_TIMEOUT
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.recent import Recent
from otel_bridge.sources.round_log.assembly.lines import PREFIX, Clock, embedded, writer_of
from otel_bridge.sources.round_log.assembly.process import Payload, Process, index_of
from otel_bridge.sources.round_log.assembly.scope import Moment, Scope

_DELTA = "content_block_delta"
_HANDLERS: dict[str, Callable[[Process, Payload, str, Moment], None]] = {
    "session_start": Process.session_started,
    "session_end": Process.session_ended,
    "user_prompt": Process.prompted,
    "stop": Process.stopped,
    "turn_end": Process.turn_ended,
    "message_start": Process.message_started,
    "message_delta": Process.message_changed,
    "message_stop": Process.message_stopped,
    "content_block_start": Process.block_started,
    "content_block_stop": Process.block_stopped,
    "tool_result": Process.result_came,
}
_KINDS = {PREFIX + kind: kind for kind in (*_HANDLERS, _DELTA, "queue_operation", "ping")}
# Repeats of a line are caught within this many lines. Beyond that, repeated prompts, responses and calls still are.
_LINES_PER_SWEEP = 20_000
_SPAN_IDS_REMEMBERED = 20_000
_PROCESSES_REMEMBERED = 1000  # of those with nothing open, for their turn number and their last round
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class Log:
    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._options = options
        self._clock = Clock(options.zone)
        self._known: Recent[bytes, bool] = Recent(_SPAN_IDS_REMEMBERED)
        self._active: dict[tuple[str, str], Process] = {}
        self._resting: Recent[tuple[str, str], Process] = Recent(_PROCESSES_REMEMBERED)
        self._latest_pid: Recent[str, str] = Recent(_PROCESSES_REMEMBERED)
        self._by_envelope: dict[tuple[object, object, object], Process] = {}  # those heard since the last sweep
        self._lines: set[int] = set()
        self._earlier_lines: set[int] = set()
        self._swept_ns = 0
        self._fallback_ns = 0
        self._file = Location("", 0)

    def begin(self, file: FileInfo) -> None:
        self._fallback_ns = file.modified_ns
        self._file = Location(file.path, 0)

    def feed(self, record: Record, location: Location) -> None:
        get = record.get
        event = get("event")
        line = get("line")
        envelope = (get("sid"), get("metadata"), get("pid"))
        kind = _KINDS.get(event) if type(event) is str else None
        if kind is None:
            self._out.skipped[text(record, "event") or "(no event)"] += 1
            return
        try:
            inner: dict[str, Any] | None = _decode(line[5:])  # type: ignore[index]
            fingerprint = hash((line, get("data_count"), get("t"), envelope))
            process = self._by_envelope.get(envelope) or self._process_of(record, envelope)
        except (TypeError, KeyError, *REJECTED):
            inner = embedded(line)
            fingerprint = hash(repr(record))
            process = self._process_of(record, None)
        if inner is None:
            self._out.report(
                Rule.DAMAGED, location, f"the `line` of this {kind} holds no JSON object, so it was left out"
            )
            return
        is_repeat = fingerprint in self._lines or fingerprint in self._earlier_lines
        if is_repeat and (kind != _DELTA or "data_count" in record):  # a burst can hold the same token twice
            self._out.report(Rule.DUPLICATE, location, f"this {kind} repeats an earlier line")
            return
        self._lines.add(fingerprint)
        payload = inner.get("payload")
        if type(payload) is not dict:
            payload = inner
        time_ns = self._clock.read(inner.get("timestamp"), get("t"))
        if time_ns is None:
            process.last_ns = process.last_ns or self._fallback_ns
        else:
            if not 0 <= time_ns - process.last_ns < IDLE_TIMEOUT:
                self._time_jumped(process, time_ns, kind, location)
            process.last_ns = time_ns
        claim = get("round")
        if claim != process.claim or kind == "user_prompt":
            process.claim = claim = identifier(record, "round")
            if claim:
                process.claims.note(claim, kind, location, after_a_prompt=process.turn > 0)
        # Streams interleave, and `flow_id` has been wrong for them.
        key = payload.get("request_id")
        if type(key) is not str or not key:
            key = identifier(payload, "request_id") or identifier(record, "flow_id")
        if kind == _DELTA:
            response = process.streams.get(key) or process.response_for(key, _moment(process, time_ns, location))
            if response is not None:
                response.add_delta(index_of(payload), payload, time_ns)
        elif handle := _HANDLERS.get(kind):
            handle(process, payload, key, _moment(process, time_ns, location))
        if len(self._lines) >= _LINES_PER_SWEEP:
            self._sweep(process.last_ns)

    def advance(self, now_ns: int) -> Sequence[str]:
        for process in self._active.values():
            _expire(process, now_ns)
        return [process.describe() for process in self._active.values() if process.deadline_ns is not None]

    def close(self) -> None:
        for process in self._active.values():
            process.close()

    def _process_of(self, record: Record, envelope: tuple[object, object, object] | None) -> Process:
        session_id = identifier(record, "sid")
        writer = writer_of(record)
        if writer.pid:
            self._latest_pid[session_id] = writer.pid
        else:  # an abridged line belongs to the process that last showed up in its session
            writer = writer._replace(pid=self._latest_pid.get(session_id) or "")
            envelope = None
        key = (session_id, writer.pid)
        process = self._active.get(key)
        if process is None:
            if len(self._active) >= MAX_OPEN_CALLS:
                self._retire_oldest()
            scope = Scope(session_id, writer, self._out, self._options, self._known)
            process = self._active[key] = self._resting.pop(key) or Process(scope)
        if envelope is not None:
            self._by_envelope[envelope] = process
        return process

    def _time_jumped(self, process: Process, time_ns: int, kind: str, location: Location) -> None:
        if time_ns > process.last_ns:
            _expire(process, time_ns)
        elif process.last_ns != self._fallback_ns:
            early = (process.last_ns - time_ns) / 1e9
            self._out.report(
                Rule.OUT_OF_ORDER, location, f"this {kind} is stamped {early:g} s before the line it follows"
            )

    def _sweep(self, time_ns: int) -> None:
        """Let go of processes that have fallen silent. It takes two sweeps, so one wrong time closes nothing."""
        heard = set(self._by_envelope.values())
        now_ns = min(time_ns, self._swept_ns)
        for key, process in list(self._active.items()):
            if process not in heard:
                _expire(process, now_ns)
                if process.deadline_ns is None:
                    self._resting[key] = self._active.pop(key)
        self._earlier_lines = self._lines
        self._lines = set()
        self._by_envelope = {}
        self._swept_ns = time_ns

    def _retire_oldest(self) -> None:
        key = next(iter(self._active))
        process = self._resting[key] = self._active.pop(key)
        self._by_envelope.clear()
        if process.deadline_ns is not None:
            message = f"over {MAX_OPEN_CALLS:,} processes are open; {process.describe()} is closed as it is"
            self._out.report(Rule.OVER_LIMIT, self._file, message)
        process.close()


def _moment(process: Process, time_ns: int | None, location: Location) -> Moment:
    return Moment(process.last_ns, time_ns is not None, process.claim, location)


def _expire(process: Process, now_ns: int) -> None:
    if (deadline_ns := process.deadline_ns) is not None and now_ns >= deadline_ns:
        process.close()
