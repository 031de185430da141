"""Sends each line of a round log to the process that wrote it."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.assembly.fields import identifier, text
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.assembly.sessions import RESTING_SESSIONS_KEPT, SessionTable, close_if_overdue
from otel_bridge.assembly.turns import IDLE_TIMEOUT
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_common import SERVICE
from otel_bridge.sources.round_log.assembly.lines import (
    DATA_PREFIX,
    EVENT_PREFIX,
    LineInfo,
    Payload,
    TimestampReader,
    block_index,
    embedded_object,
    process_info,
)
from otel_bridge.sources.round_log.assembly.process import LoggedProcess
from otel_bridge.sources.round_log.assembly.scope import ProcessScope

_DELTA = "content_block_delta"
_HANDLERS: dict[str, Callable[[LoggedProcess, Payload, LineInfo], None]] = {
    "session_start": LoggedProcess.on_session_start,
    "session_end": LoggedProcess.on_session_end,
    "user_prompt": LoggedProcess.on_user_prompt,
    "stop": LoggedProcess.on_stop,
    "turn_end": LoggedProcess.on_turn_end,
    "message_start": LoggedProcess.on_message_start,
    "message_delta": LoggedProcess.on_message_delta,
    "message_stop": LoggedProcess.on_message_stop,
    "content_block_start": LoggedProcess.on_block_start,
    "content_block_stop": LoggedProcess.on_block_stop,
    "tool_result": LoggedProcess.on_tool_result,
}
_TYPES_WITHOUT_SPAN = ("queue_operation", "ping")
_TYPES_BY_EVENT = {EVENT_PREFIX + name: name for name in (*_HANDLERS, _DELTA, *_TYPES_WITHOUT_SPAN)}

# This is about 10 MB of log. A repeated line is caught within that distance.
_LINES_PER_SWEEP = 20_000
# These cover about a thousand rounds, within which a repeated prompt, response or call is still caught.
_SPAN_IDS_REMEMBERED = 20_000

_JSON_START = len(DATA_PREFIX)
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode

# These are the `sid`, `metadata` and `pid` of a line, not yet parsed. They are equal on all lines of a process.
_Envelope = tuple[object, object, object]


class RoundLogAssembler:
    """Turns the lines of round logs into spans, in one pass and in bounded memory."""

    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._options = options
        self._timestamps = TimestampReader(options.zone)
        self._span_id_owners: Recent[bytes, str] = Recent(_SPAN_IDS_REMEMBERED)
        self._processes: SessionTable[tuple[str, str], LoggedProcess] = SessionTable(out)
        self._latest_pid_by_session: Recent[str, str] = Recent(RESTING_SESSIONS_KEPT)
        # This cache saves parsing `metadata` on every line. It is emptied whenever a process may go to rest.
        self._by_envelope: dict[_Envelope, LoggedProcess] = {}
        self._fingerprints: set[int] = set()
        self._earlier_fingerprints: set[int] = set()
        self._file_modified_ns = 0

    def begin(self, file: FileInfo) -> None:
        """Note the file's time, which stands in until a process has a line with a time of its own."""
        self._file_modified_ns = file.modified_ns

    def feed(self, record: Record, location: Location) -> None:
        """Take one line.

        A log reaches 1 GB and nine lines in ten are deltas, so their path is kept inline and allocates little.
        """
        get = record.get
        event = get("event")
        event_type = _TYPES_BY_EVENT.get(event) if type(event) is str else None
        if event_type is None:
            self._out.skipped[text(record, "event") or "(no event)"] += 1
            return

        # Find the line's JSON and its process.
        line: Any = get("line")
        envelope = (get("sid"), get("metadata"), get("pid"))
        try:
            inner: dict[str, Any] | None = _decode_object(line[_JSON_START:])
            fingerprint = hash((line, get("data_count"), get("t"), envelope))
            process = self._by_envelope.get(envelope) or self._find_process(record, envelope, location)
        except (TypeError, KeyError, *REJECTED):
            # The line is damaged, or a tool has unpacked the JSON in its strings.
            inner = embedded_object(line)
            fingerprint = hash(repr(record))
            process = self._find_process(record, None, location)
        if inner is None:
            message = f"the `line` of this {event_type} holds no JSON object, so it was left out"
            self._out.report(Rule.DAMAGED, location, message)
            return

        # Leave out a repeat. Without `data_count`, equal deltas may be one token that came twice in a burst.
        is_repeat = fingerprint in self._fingerprints or fingerprint in self._earlier_fingerprints
        if is_repeat and (event_type != _DELTA or "data_count" in record):
            self._out.report(Rule.DUPLICATE, location, f"this {event_type} repeats an earlier line")
            return
        self._fingerprints.add(fingerprint)

        # Move the process to the line's time and to the round that it claims.
        time_ns = self._timestamps.read(inner.get("timestamp"), get("t"))
        if time_ns is None:
            self._out.report_if_unreadable_time(inner.get("timestamp") or get("t"), location)
            process.last_ns = process.last_ns or self._file_modified_ns
        else:
            if not 0 <= time_ns - process.last_ns < IDLE_TIMEOUT:
                self._handle_time_jump(process, time_ns, event_type, location)
            process.last_ns = time_ns
        if get("round") != process.claimed_round or event_type == "user_prompt":
            process.note_claimed_round(identifier(record, "round"), event_type, location)

        payload = inner.get("payload")
        if type(payload) is not dict:
            payload = inner
        # `flow_id` is the last resort, since it has been wrong for streams that interleave.
        request_id = payload.get("request_id")
        if type(request_id) is not str or not request_id:
            request_id = identifier(payload, "request_id") or identifier(record, "flow_id")

        if event_type == _DELTA:
            response = process.responses.get(request_id)
            if response is None:
                response = process.response_for(_line_info(process, time_ns, request_id, location))
            if response is not None:
                response.add_delta(block_index(payload), payload, time_ns)
        elif handler := _HANDLERS.get(event_type):
            handler(process, payload, _line_info(process, time_ns, request_id, location))

        if len(self._fingerprints) >= _LINES_PER_SWEEP:
            self._sweep(process.last_ns)

    def advance(self, now_ns: int) -> Sequence[str]:
        """Close the processes that have been silent for too long, and describe the rounds that are still open."""
        self._by_envelope.clear()
        return self._processes.advance(now_ns)

    def close(self) -> None:
        """Finish the open work of every process."""
        self._by_envelope.clear()
        self._processes.close()

    def _find_process(self, record: Record, envelope: _Envelope | None, location: Location) -> LoggedProcess:
        """Return the process that wrote the line, and cache it under `envelope` if that is given."""
        session_id = identifier(record, "sid")
        info = process_info(record)
        if info.pid:
            self._latest_pid_by_session[session_id] = info.pid
        else:
            # An abridged line belongs to the process that last showed up in its session, which can change.
            info = info._replace(pid=self._latest_pid_by_session.get(session_id) or "")
            envelope = None
        key = (session_id, info.pid)
        process = self._processes.find(key)
        if process is None:
            builder = SpanBuilder(SERVICE, session_id, self._out, self._options, self._span_id_owners)
            process = LoggedProcess(ProcessScope(builder, info))
        if self._processes.is_full:
            self._by_envelope.clear()
        self._processes.activate(key, process, location)
        if envelope is not None:
            self._by_envelope[envelope] = process
        return process

    def _handle_time_jump(self, process: LoggedProcess, time_ns: int, event_type: str, location: Location) -> None:
        """Close the open work after a long silence, or report a line that goes back in time."""
        if time_ns > process.last_ns:
            close_if_overdue(process, time_ns)
        elif process.last_ns != self._file_modified_ns:
            seconds = (process.last_ns - time_ns) / SECOND
            message = f"this {event_type} is stamped {seconds:g} s before the line it follows"
            self._out.report(Rule.OUT_OF_ORDER, location, message)

    def _sweep(self, time_ns: int) -> None:
        """Let go of silent processes and old fingerprints."""
        self._processes.sweep(time_ns)
        self._by_envelope.clear()
        self._earlier_fingerprints = self._fingerprints
        self._fingerprints = set()


def _line_info(process: LoggedProcess, time_ns: int | None, request_id: str, location: Location) -> LineInfo:
    return LineInfo(process.last_ns, time_ns is not None, process.claimed_round, request_id, location)
