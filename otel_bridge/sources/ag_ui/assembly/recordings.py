"""Assembles recorded streams from files.

The first events of each run are buffered. They show which field has the run's times, and they tell the run from a copy
of it and from another run with the same ids.
"""

import os
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import PurePath
from typing import NamedTuple

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.fields import number, text
from otel_bridge.assembly.json_values import compact_json
from otel_bridge.assembly.turns import IDLE_TIMEOUT
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.ag_ui.assembly import events
from otel_bridge.sources.ag_ui.assembly.companions import client_report_of, request_of
from otel_bridge.sources.ag_ui.assembly.request import is_request
from otel_bridge.sources.ag_ui.assembly.stream import ResponseStream
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.timestamps import EVENTS_TO_DECIDE, TICK, RecordedTimeline, date_of
from otel_bridge.sources.ag_ui.assembly.tree import StreamOrigin

_PATH_PARTS = 4  # A benchmark files its recordings as batch/agent/test/response.jsonl.
# One assembler reads all recordings, and a server writes one for each request. These two bounds keep its memory flat.
_MAX_UNENDED_STREAMS = 1000  # This is far more than a server has open while its recordings are imported.
_RUNS_REMEMBERED = 1000  # Files are read in the order of their times, so a copy comes right after its original.


def file_order(file: FileInfo) -> tuple[int, list[tuple[str, int]]]:
    """Return the key that sorts recordings by their time, and else by their path, with run2 before run10."""
    pieces = re.findall(r"([^0-9]*)([0-9]*)", file.path)
    return date_of(file.first) or 0, [(letters, int(digits or 0)) for letters, digits in pieces]


class _UnendedStream(NamedTuple):
    """Holds a stream whose file stopped in the middle of a run, and may still be being written."""

    stream: ResponseStream
    last_activity_ns: int


class _RunFingerprint(NamedTuple):
    """Identifies a run by a digest of its first events, and says where it was read."""

    digest: str
    location: Location


class RecordingAssembler:
    """Implements the `Assembler` protocol for AG-UI. Each file is one response stream."""

    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._options = options
        self._threads = ThreadRegistry()
        self._unended: deque[_UnendedStream] = deque()
        self._ended_runs: Recent[str, Location] = Recent(_RUNS_REMEMBERED)  # The keys are digests.
        self._file = _RecordedFile(FileInfo("", 0, {}), out, options, self._threads, self._ended_runs)

    def begin(self, file: FileInfo) -> None:
        """Start on the next file."""
        self._leave_file()
        self._file = _RecordedFile(file, self._out, self._options, self._threads, self._ended_runs)

    def feed(self, record: Record, location: Location) -> None:
        """Take the next event or request of the current file."""
        self._file.feed(record, location)

    def advance(self, now_ns: int) -> Sequence[str]:
        """Close the runs that have been silent for too long, and name those that may still go on."""
        self._leave_file()
        still_running: deque[_UnendedStream] = deque()
        for unended in self._unended:
            if now_ns - unended.last_activity_ns < IDLE_TIMEOUT:
                still_running.append(unended)
            else:
                unended.stream.close()
        self._unended = still_running
        return [unended.stream.describe_run() for unended in still_running]

    def close(self) -> None:
        """Close every run."""
        self._leave_file()
        while self._unended:
            self._unended.popleft().stream.close()

    def _leave_file(self) -> None:
        """Close the current file's stream, or keep it for later if its last run has no end yet."""
        last_activity_ns = self._file.pause()
        stream = self._file.stream
        if not stream.is_open:
            stream.close()
            return
        if self._unended and self._unended[-1].stream is stream:
            return  # An earlier call has kept it.
        self._unended.append(_UnendedStream(stream, last_activity_ns))
        if len(self._unended) > _MAX_UNENDED_STREAMS:
            self._unended.popleft().stream.close()


class _RecordedFile:
    """Feeds the records of one file to its stream, each with its time."""

    def __init__(
        self, file: FileInfo, out: Output, options: Options, threads: ThreadRegistry, ended_runs: Recent[str, Location]
    ) -> None:
        self._report = client_report_of(file)
        origin = StreamOrigin(agent=self._report.agent if self._report else "")
        self.stream = ResponseStream(out, options, threads, origin, self._report)
        self._file = file
        self._out = out
        self._options = options
        self._ended_runs = ended_runs
        self._request = request_of(file)
        self._fallback_ns = file.modified_ns // TICK * TICK  # The next run starts here if it has no dates.
        self._last_requested_ns = 0
        self._run_count = 0

        # These describe the current run. It has no timeline while its first events are being buffered.
        self._buffered: list[tuple[Record, Location]] = []
        self._timeline: RecordedTimeline | None = None
        self._fingerprint: _RunFingerprint | None = None
        self._is_skipping_run = False

    def feed(self, record: Record, location: Location) -> None:
        if is_request(record):
            self._release_buffered()
            self._request = record
            return
        if events.type_of(record) == events.RUN_STARTED:
            self._release_buffered()
            if self.stream.would_begin_run(record):
                self._leave_run()
        if self._timeline is not None:
            self._pass_on(self._timeline, record, location)
            return
        self._buffered.append((record, location))
        if len(self._buffered) == EVENTS_TO_DECIDE:
            self._release_buffered()

    def pause(self) -> int:
        """Pass on all that is buffered, and return the time of the file's last activity."""
        self._release_buffered()
        self._end_as_reported()
        timeline = self._timeline
        self._leave_run()
        if timeline is not None and timeline.is_absolute:
            return timeline.now_ns
        return self._file.modified_ns

    def _end_as_reported(self) -> None:
        """End a response that has no end, if the client's report shows that it is over."""
        report = self._report
        self._report = None
        if report is None or self._is_skipping_run:
            return
        if self.stream.run is None or self.stream.is_open:
            self.feed(report.abort_event(has_events=self.stream.is_open), Location(self._file.path, 0))
            self._release_buffered()

    def _leave_run(self) -> None:
        # A copy of a run that has no end may have more of it, so only ended runs count as originals.
        if self._fingerprint is not None and not self.stream.is_open:
            self._ended_runs[self._fingerprint.digest] = self._fingerprint.location
        if self._timeline is not None:
            self._fallback_ns = self._timeline.now_ns
        self._timeline = None
        self._fingerprint = None
        self._is_skipping_run = False

    def _release_buffered(self) -> None:
        """Decide on the run's times and identity from the buffered events, and pass them on."""
        if not self._buffered:
            return
        buffered = self._buffered
        self._buffered = []
        first_record, first_location = buffered[0]
        records = [record for record, _ in buffered]
        timeline = RecordedTimeline(records, self._options.zone, self._fallback_ns)
        self._timeline = timeline
        if not timeline.has_time(first_record):
            for key in (events.TIMESTAMP, "timestamp"):
                self._out.report_if_unreadable_time(first_record.get(key), first_location)
        digest = blake2b(b"".join(map(compact_json, records)), digest_size=16).hexdigest()
        # Two real runs can have the same events, but not with the same times of arrival.
        original = self._ended_runs.get(digest) if timeline.is_arrival else None

        if (number(first_record, events.RECORDING) or 0) > events.RECORDING_VERSION:
            self._skip_run(Rule.DAMAGED, first_location, "a newer otel-bridge recorded this run. Upgrade to read it.")
        elif original is not None:
            self._skip_run(Rule.DUPLICATE, first_location, f"this run is a copy of the one at {original}")
        else:
            if timeline.is_arrival:
                self._fingerprint = _RunFingerprint(digest, first_location)
            self._run_count += 1
            self.stream.origin = self._origin_of_run(timeline, first_record, digest)
            self._last_requested_ns = timeline.requested_ns
        for record, location in buffered:
            self._pass_on(timeline, record, location)

    def _skip_run(self, rule: Rule, location: Location, message: str) -> None:
        self._out.report(rule, location, message)
        self._is_skipping_run = True

    def _origin_of_run(self, timeline: RecordedTimeline, first_event: Record, digest: str) -> StreamOrigin:
        origin = self.stream.origin
        if events.RECORDING in first_event:
            parent = ids.parse_traceparent(first_event.get(events.TRACEPARENT))
            origin = StreamOrigin(agent=text(first_event, events.AGENT), parent=parent, is_live=True)
        return replace(
            origin,
            request=self._request,
            precision=timeline.precision,
            is_absolute=timeline.is_absolute,
            requested_ns=timeline.requested_ns if self._has_own_request(timeline) else 0,
            identity="" if timeline.is_arrival else self._identity_of_run(digest),
        )

    def _has_own_request(self, timeline: RecordedTimeline) -> bool:
        """Tell whether a run's offsets count from a request of its own, and not from that of the run before it."""
        if self._run_count > 1 and not timeline.is_arrival:
            return False
        return abs(timeline.requested_ns - self._last_requested_ns) > MILLISECOND

    def _identity_of_run(self, digest: str) -> str:
        """Identify a run by its place and its first events, since ids repeat between recordings."""
        path_parts = PurePath(os.path.abspath(self._file.path)).parts[-_PATH_PARTS:]
        return "\0".join((*path_parts, str(self._run_count), digest))

    def _pass_on(self, timeline: RecordedTimeline, record: Record, location: Location) -> None:
        if self._is_skipping_run:
            return
        is_time_known = timeline.advance(record)
        if not is_time_known and timeline.has_time(record):
            self._out.report(Rule.OUT_OF_ORDER, location, "the event's time is before that of the event above it")
        self.stream.take(record, timeline.now_ns, is_time_known, location)
