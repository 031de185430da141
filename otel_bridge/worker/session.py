"""This does for a running session all that is the same for every agent: its journal, its time and its process."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.extension.live import Follower, Live
from otel_bridge.hook.launcher.wrapping import START_EVENTS, TRACE_FIELDS, TRACES_HEADER
from otel_bridge.hook.redaction import redact_run
from otel_bridge.model.times import SECOND
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.worker.echoes import Echoes
from otel_bridge.worker.journal import SessionJournal, SessionKey
from otel_bridge.worker.processes import AgentProcess
from otel_bridge.worker.status import write_hint

_EXIT_GRACE = 2.0  # seconds for the last records and hooks of a process that has gone; 1.3 is the most measured
# A flush waits for a deadline in this range around now. A round ends up to 5 s after its last hook.
_JUST_PASSED = -1 * SECOND
_SOON = 6 * SECOND
DAMAGE = (LookupError, TypeError, ValueError, AttributeError)  # what a record of the wrong shape causes


class LiveSession:
    """Drives the follower of one session. Names that end in `_at` are seconds of the monotonic `clock`."""

    def __init__(
        self,
        live: Live,
        state: Path,
        key: SessionKey,
        session_id: str | None,
        *,
        options: Options,
        policy: ContentPolicy,
        clock: Callable[[], float],
    ) -> None:
        """Take the session up from its journal, which also has its id if `session_id` is None."""
        self.out = Output()
        self.active_at = clock()
        self._live = live
        self._policy = policy
        self._clock = clock
        self._journal = SessionJournal(state, key)
        self._echoes = Echoes()
        self._traces_file = state / "traces" / key.file_name
        self._published_traces: dict[str, bytes] = {}
        self._process: AgentProcess | None = None
        self._exited_at: float | None = None
        self._needs_look = True
        self._has_grown = False
        self._has_events = False
        self._is_saved = False
        self._latest_ns = 0  # the time of the latest record or event

        checkpoint, events = self._journal.read()
        self.id = session_id or stored_id(live, checkpoint, events) or key.name
        self._follower = self._restore(checkpoint, options)
        for event in events:
            with suppress(ValueError):  # it was counted when it first came
                self._take(event)

    @property
    def is_open(self) -> bool:
        return self._has_events or self._follower.deadline_ns is not None

    @property
    def is_settled(self) -> bool:
        """Say whether nothing more will be finished in the next few seconds, unless the session goes on."""
        if self._needs_look or self._has_events:
            return False
        deadline_ns = self._follower.deadline_ns
        if deadline_ns is None:
            return True
        is_due = _JUST_PASSED <= deadline_ns - self._now_ns() <= _SOON
        return not is_due and self._exited_at is None

    def look(self) -> None:
        """Check on the agent's process, and note how far the history reaches."""
        if self._process is not None and self._exited_at is None and not self._process.is_alive():
            self._exited_at = self._clock()
        self._has_grown = self._follower.look()
        self._needs_look = False

    def add(self, event: Record) -> None:
        """Redact a hook event and keep it. Raises OSError if it cannot be kept, and ValueError if it is damaged."""
        if self._echoes.is_echo(event):
            return
        redacted = self._live.redact(event, self._policy)
        if "hook" in event:
            redacted = redacted | {"hook": redact_run(event["hook"], self._policy)}
        self._journal.append(redacted)
        self._take(redacted)

    def work(self) -> Iterator[None]:
        """Assemble what is new and finish what is due. This yields now and then, so that the caller can empty `out`."""
        if self._needs_look:
            return
        if self._has_grown or self._has_events:
            self._has_grown = False
            self._has_events = False
            self._journal.mark_open()
            yield from self._follower.read()
            self._latest_ns = max(self._latest_ns, self._follower.clock_ns)
            self.active_at = self._clock()
            self._is_saved = False
        self._advance()
        self._publish_traces()

    def close(self, now_ns: int) -> None:
        """Finish all open work, because nothing more will be read. `now_ns` is by the system's clock."""
        gone_for = 0.0 if self._exited_at is None else self._clock() - self._exited_at
        self._follower.close(now_ns - int(gone_for * SECOND))

    def save(self, extra: Record) -> None:
        """Write a checkpoint, with `extra`, if no work is open. Call this only when the outbox has all of `out`."""
        if self._is_saved or self._has_events:
            return
        saved = self._follower.save()
        if saved is None:
            return
        process = None if self._process is None else [self._process.pid, self._process.seen_ns]
        self._journal.write_checkpoint(saved | extra | {"session_id": self.id, "process": process})
        self._is_saved = True

    def _restore(self, checkpoint: Record | None, options: Options) -> Follower:
        """Go on from the checkpoint. Without one that can be used, the history is read from its start."""
        if checkpoint is not None:
            with suppress(*DAMAGE):
                follower = self._live.follow(self.id, self.out, options, checkpoint)
                if checkpoint["process"]:
                    pid, seen_ns = checkpoint["process"]
                    self._process = AgentProcess(pid, seen_ns, self._live.is_sdk_child)
                self._latest_ns = follower.clock_ns
                return follower
        return self._live.follow(self.id, self.out, options, None)

    def _take(self, event: Record) -> None:
        name = self._live.identify(event["payload"]).name
        if self._follower.add(event):
            self._needs_look = True
        self._has_events = True
        self._latest_ns = max(self._latest_ns, event["received_ns"])

        if "pid" in event:
            self._note_process(event["pid"], event["received_ns"], is_sdk_program=bool(event.get("sdk")))
        elif name in self._live.start_events and self._process is not None and not self._process.is_alive():
            # The session goes on in a process that we cannot see.
            self._forget_process()

    def _note_process(self, pid: int, time_ns: int, *, is_sdk_program: bool) -> None:
        if self._process is None or self._process.pid != pid:
            self._process = AgentProcess(pid, time_ns, self._live.is_sdk_child)
            self._exited_at = None
        self._process.note_event(time_ns, is_sdk_program=is_sdk_program)
        if is_sdk_program:
            self._exited_at = None  # it may have started the agent again

    def _forget_process(self) -> None:
        self._process = None
        self._exited_at = None

    def _now_ns(self) -> int:
        return self._session_time(self._clock())

    def _session_time(self, moment: float) -> int:
        """Turn a reading of the clock into the session's own time."""
        return self._latest_ns + int(max(moment - self.active_at, 0) * SECOND)

    def _advance(self) -> None:
        if self._exited_at is None or self._clock() <= max(self._exited_at, self.active_at) + _EXIT_GRACE:
            self._follower.advance(self._now_ns())
            return
        saw_it_end = self._process is not None and self._process.was_found_alive
        self._follower.close(self._session_time(self._exited_at) if saw_it_end else None)
        self._forget_process()

    def _publish_traces(self) -> None:
        """Tell the user's own hooks of the open traces, in the format that `hook.launcher.wrapping` describes."""
        traces = self._follower.open_traces()
        if traces == self._published_traces:
            return
        self._published_traces = dict(traces)
        if not traces:
            self._traces_file.unlink(missing_ok=True)
            return
        lines = [
            TRACES_HEADER,
            f"{TRACE_FIELDS} {' '.join(self._live.trace_fields)}",
            f"{START_EVENTS} {' '.join(self._live.start_events)}",
        ]
        for key, trace_id in traces.items():
            lines.append(f"{key} {trace_id.hex()}")
        write_hint(self._traces_file, "\n".join(lines).encode(errors="replace"))


def stored_id(live: Live, checkpoint: Record | None, events: list[Record]) -> str | None:
    """Return the id of the session that a journal belongs to, if it says."""
    if checkpoint and checkpoint.get("session_id"):
        return str(checkpoint["session_id"])
    for event in events:
        with suppress(ValueError):
            return live.identify(event["payload"]).session_id
    return None
