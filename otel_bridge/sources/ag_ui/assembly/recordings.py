"""The assembler for files. It reads ahead a little in each run, to find its clock and to tell it from others."""

import os
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import PurePath

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.fields import number, text
from otel_bridge.assembly.turns import IDLE_TIMEOUT
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import MILLISECOND, parse_time
from otel_bridge.sources.ag_ui.assembly import events
from otel_bridge.sources.ag_ui.assembly.payloads import compact_json
from otel_bridge.sources.ag_ui.assembly.request import is_request
from otel_bridge.sources.ag_ui.assembly.stream import ResponseStream
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.timestamps import EVENTS_TO_DECIDE, TICK, Clock
from otel_bridge.sources.ag_ui.assembly.tree import StreamOrigin

_PATH_PARTS = 4  # a benchmark files its recordings as batch/agent/test/response.jsonl
_MOST_UNENDED = 1000  # far more than a server has open while its recordings are imported
_COPIES_REMEMBERED = 1000  # files are read in the order of their times, so a copy comes right after its original


def request_files(name: str) -> Sequence[str]:
    stem = os.path.splitext(name.removesuffix(".gz"))[0]
    stems = dict.fromkeys((stem, stem.removesuffix(".response")))
    return [*(f"{each}.request.json{ending}" for each in stems for ending in ("", ".gz")), "request.json"]


def file_order(file: FileInfo) -> tuple[int, list[tuple[str, int]]]:
    """By time, else by name with run2 before run10."""
    times = (parse_time(file.first.get(key)) for key in ("_received_ms", events.TIMESTAMP, "timestamp"))
    words = re.findall(r"([^0-9]*)([0-9]{0,18})", file.path)
    return next(filter(None, times), 0), [(word, int(digits or 0)) for word, digits in words]


class RecordingAssembler:
    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._options = options
        self._threads = ThreadRegistry()
        self._unended: deque[tuple[ResponseStream, int]] = (
            deque()
        )  # they may still be being written; with their last time
        self._finished: Recent[str, Location] = Recent(_COPIES_REMEMBERED)
        self._request: Record | None = None
        self._open(FileInfo("", 0, {}))

    def begin(self, file: FileInfo) -> None:
        self._set_aside()
        self._open(file)

    def feed(self, record: Record, location: Location) -> None:
        if is_request(record):
            self._drain()
            self._request = record
            return
        if events.type_of(record) == events.RUN_STARTED:
            self._drain()
            if self._stream.would_begin_run(record):
                self._leave_run()
        if self._clock is not None:
            self._take(self._clock, record, location)
        else:
            self._head.append((record, location))
            if len(self._head) == EVENTS_TO_DECIDE:
                self._drain()

    def advance(self, now_ns: int) -> Sequence[str]:
        self._set_aside()
        running: deque[tuple[ResponseStream, int]] = deque()
        for stream, last_ns in self._unended:
            if now_ns - last_ns < IDLE_TIMEOUT:
                running.append((stream, last_ns))
            else:
                stream.close()
        self._unended = running
        return [stream.describe() for stream, _ in running]

    def close(self) -> None:
        self._set_aside()
        while self._unended:
            self._unended.popleft()[0].close()

    def _open(self, file: FileInfo) -> None:
        self._file = file
        self._request = file.companion if file.companion and is_request(file.companion) else None
        self._stream = ResponseStream(self._out, self._options, self._threads, StreamOrigin())
        self._head: list[tuple[Record, Location]] = []
        self._clock: Clock | None = None
        self._now_ns = file.modified_ns // TICK * TICK
        self._requested_ns = 0
        self._runs = 0
        self._original: tuple[str, Location] | None = None
        self._is_passed_over = False

    def _set_aside(self) -> None:
        self._drain()
        last_ns = self._clock.now_ns if self._clock and self._clock.is_absolute else self._file.modified_ns
        self._leave_run()
        if not self._stream.is_open:
            self._stream.close()
        elif not self._unended or self._unended[-1][0] is not self._stream:
            self._unended.append((self._stream, last_ns))
            if len(self._unended) > _MOST_UNENDED:
                self._unended.popleft()[0].close()

    def _leave_run(self) -> None:
        if self._original and not self._stream.is_open:
            self._finished[self._original[0]] = self._original[1]
        if self._clock is not None:
            self._now_ns = self._clock.now_ns
        self._clock = None
        self._original = None
        self._is_passed_over = False

    def _drain(self) -> None:
        if not self._head:
            return
        head = self._head
        self._head = []
        records = [record for record, _ in head]
        location = head[0][1]
        clock = self._clock = Clock(records, self._options.zone, self._now_ns)
        digest = blake2b(b"".join(map(compact_json, records)), digest_size=16).hexdigest()
        if (number(records[0], events.RECORDING) or 0) > events.RECORDING_VERSION:
            self._out.report(Rule.DAMAGED, location, "a newer otel-bridge recorded this run. Upgrade to read it.")
            self._is_passed_over = True
        elif clock.is_arrival and (original := self._finished.get(digest)):
            self._out.report(Rule.DUPLICATE, location, f"this run is a copy of the one at {original}")
            self._is_passed_over = True
        else:
            self._original = (digest, location) if clock.is_arrival else None
            self._stream.origin = self._origin(clock, records[0], digest)
        for record, location in head:
            self._take(clock, record, location)

    def _origin(self, clock: Clock, first: Record, digest: str) -> StreamOrigin:
        """Ids repeat between recordings. An arrival time tells them apart; without one, their place and start must."""
        origin = self._stream.origin
        if events.RECORDING in first:
            parent = ids.parse_traceparent(first.get(events.TRACEPARENT))
            origin = StreamOrigin(agent=text(first, events.AGENT), parent=parent, is_live=True)
        self._runs += 1
        where = (*PurePath(os.path.abspath(self._file.path)).parts[-_PATH_PARTS:], str(self._runs), digest)
        # The offsets of a later run in the same response still count from the one request.
        is_new_request = abs(clock.requested_ns - self._requested_ns) > MILLISECOND
        is_new_request &= self._runs == 1 or clock.is_arrival
        self._requested_ns = clock.requested_ns
        return replace(
            origin,
            request=self._request,
            precision=clock.precision,
            is_absolute=clock.is_absolute,
            requested_ns=clock.requested_ns if is_new_request else 0,
            identity="" if clock.is_arrival else "\0".join(where),
        )

    def _take(self, clock: Clock, record: Record, location: Location) -> None:
        if self._is_passed_over:
            return
        is_stamped = clock.advance(record)
        if not is_stamped and clock.runs_backwards(record):
            self._out.report(Rule.OUT_OF_ORDER, location, "the event's time is before that of the event above it")
        self._stream.take(record, clock.now_ns, is_stamped, location)
