"""This follows one running session of Codex, from its hook events and its growing rollouts."""

import os
from collections import defaultdict
from collections.abc import Iterator

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.extension.jobs import RECORDS_PER_STEP
from otel_bridge.extension.live import Follower
from otel_bridge.files.merging import Stream, merged
from otel_bridge.files.records import first_records
from otel_bridge.files.tails import Growth, Tails
from otel_bridge.model.times import SECOND
from otel_bridge.sources.codex.assembly.checkpoints import restore_session, save_session
from otel_bridge.sources.codex.assembly.headers import Header, read_header
from otel_bridge.sources.codex.assembly.hook_events import HookEvent, read_hook_event
from otel_bridge.sources.codex.assembly.lines import TimedLine, timed_lines
from otel_bridge.sources.codex.assembly.records import LINE_DECODER, Line
from otel_bridge.sources.codex.assembly.session import CodexSession
from otel_bridge.sources.codex.files.paths import thread_of_path
from otel_bridge.sources.codex.files.rollouts import files_of_session

_ROLLOUT_TIMEOUT = 10 * SECOND  # A turn is written to its rollout before its first hook runs.


class CodexFollower(Follower):
    """Feeds a session's assembler. A thread whose rollout cannot be had is assembled from its hook events."""

    def __init__(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> None:
        self._session = CodexSession(session_id, out, options)
        self._session_id = session_id
        self._out = out
        self._tails = Tails()
        self._paths: dict[str, str] = {}  # by the names of the files, which stay when a file is moved
        self._threads_by_file: dict[str, str] = {}  # for each file that has been begun
        self._threads_without_file: set[str] = set()
        self._events: list[HookEvent] = []
        self._growth: list[Growth] = []
        self._unconfirmed: list[HookEvent] = []  # No rollout has shown their turns yet.
        self._rollout_deadline_ns: int | None = None
        if checkpoint is not None:
            restore_session(self._session, checkpoint["session"])
            self._tails = Tails(checkpoint["positions"])
            self._paths = dict(checkpoint["paths"])
            self._threads_by_file = dict(checkpoint["threads_by_file"])
            self._threads_without_file = set(checkpoint["threads_without_file"])

    @property
    def clock_ns(self) -> int:
        return self._session.clock_ns

    @property
    def deadline_ns(self) -> int | None:
        if self._unconfirmed:
            return self._rollout_deadline_ns or self.clock_ns + _ROLLOUT_TIMEOUT
        return self._session.deadline_ns

    def look(self) -> bool:
        # The latest file comes first, so that no turn of a subagent is in sight without the call that caused it.
        self._growth = self._tails.look(reversed(self._paths.items()))[::-1]
        return bool(self._growth)

    def add(self, event: Record) -> bool:
        hook_event = read_hook_event(event)
        self._events.append(hook_event)
        path = hook_event.rollout_path
        if not path or hook_event.thread_id in self._threads_without_file:
            return False
        known = dict(self._paths)
        if os.path.basename(path) not in known or hook_event.payload.hook_event_name == "Stop":
            # No hook names the subagents of earlier rounds, nor those that Codex starts on its own account.
            for other in files_of_session(path):
                if other.endswith(".jsonl"):  # A compressed file does not grow.
                    self._paths.setdefault(os.path.basename(other), other)
        self._paths[os.path.basename(path)] = path
        return self._paths != known

    def read(self) -> Iterator[None]:
        for event in sorted(self._events, key=lambda event: event.time_ns):
            self._session.feed_hook(event)
            if not event.rollout_path or event.thread_id in self._threads_without_file:
                self._session.replay(event)
            elif event.payload.turn_id:
                self._unconfirmed.append(event)
        self._events = []

        streams = self._streams()
        self._growth = []
        for count, line in enumerate(merged(streams), 1):
            self._session.feed(line)
            if count % RECORDS_PER_STEP == 0:
                yield
        self._unconfirmed = [event for event in self._unconfirmed if not self._session.knows_turn_of(event)]
        if not self._unconfirmed:
            self._rollout_deadline_ns = None

    def advance(self, now_ns: int) -> None:
        if self._unconfirmed:
            self._rollout_deadline_ns = self._rollout_deadline_ns or now_ns + _ROLLOUT_TIMEOUT
            if now_ns < self._rollout_deadline_ns:
                return
            self._do_without_files()
        self._session.advance(now_ns)

    def close(self, exited_ns: int | None) -> None:
        self._do_without_files()
        self._session.close(exited_ns)

    def save(self) -> Record | None:
        if self.deadline_ns is not None:
            return None
        # A file that has so far had only copies is read again from its start, since only that shows them to be copies.
        threads = self._session.threads
        begun = {name: each for name, each in self._threads_by_file.items() if threads[each].is_past_copies}
        return {
            "session": save_session(self._session),
            "positions": {name: position for name, position in self._tails.save().items() if name in begun},
            "paths": self._paths,
            "threads_by_file": begun,
            "threads_without_file": sorted(self._threads_without_file),
        }

    def open_traces(self) -> dict[str, bytes]:
        return self._session.open_traces()

    def _do_without_files(self) -> None:
        """Give up on the rollouts that have not shown the turns which hooks have named."""
        for event in self._unconfirmed:
            self._threads_without_file.add(event.thread_id)
            self._paths.pop(os.path.basename(event.rollout_path), None)
            self._session.replay(event)
        self._unconfirmed = []
        self._rollout_deadline_ns = None

    def _streams(self) -> list[Stream[TimedLine]]:
        """Make a stream for each thread whose files have grown."""
        by_thread: dict[str, list[tuple[Growth, Header | None]]] = defaultdict(list)
        for growth in sorted(self._growth):
            if growth.name in self._threads_by_file:
                by_thread[self._threads_by_file[growth.name]].append((growth, None))
            elif (header := self._header_of(growth)) is not None:
                self._session.thread(header)
                self._threads_by_file[growth.name] = header.thread_id
                by_thread[header.thread_id].append((growth, header))
        streams = []
        for rank, (thread_id, files) in enumerate(by_thread.items()):
            start_ns = self._session.threads[thread_id].state.header.start_ns
            streams.append(Stream(start_ns, rank, self._lines_of(thread_id, files)))
        return streams

    def _header_of(self, growth: Growth) -> Header | None:
        """Return the header of a new file, or None while its first line is not whole."""
        record = next(first_records(growth.path, 1), None)
        if record is None:
            return None
        return read_header(record) or Header(thread_of_path(growth.path) or self._session_id)

    def _lines_of(self, thread_id: str, files: list[tuple[Growth, Header | None]]) -> Iterator[TimedLine]:
        thread = self._session.threads[thread_id]
        for growth, header in files:
            if header is not None:
                thread.begin_file(header)
            lines = self._tails.records(growth, LINE_DECODER, self._out, _identity_of)
            yield from timed_lines(lines, thread, growth.path, self._out)


def _identity_of(line: Line) -> str | None:
    """Name the end of a turn. Codex's migration to its newer format keeps those, and rewrites other lines."""
    payload = line.payload
    return payload.turn_id if payload is not None and payload.type in ("task_complete", "turn_aborted") else None
