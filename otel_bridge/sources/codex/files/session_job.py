"""A job reads the rollouts and the hook events of one session."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import RECORDS_PER_STEP, EndOfInput, Job, finish
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.merging import Stream, merged
from otel_bridge.files.read_ahead import read_ahead
from otel_bridge.sources.codex.assembly.lines import TimedLine, timed_bare_items, timed_lines
from otel_bridge.sources.codex.assembly.records import BARE_ITEM_DECODER, LINE_DECODER
from otel_bridge.sources.codex.assembly.session import CodexSession
from otel_bridge.sources.codex.files.hook_logs import HookLog
from otel_bridge.sources.codex.files.rollouts import Rollout


@dataclass(slots=True)
class SessionJob(Job):
    """Reads the threads of a session side by side, and the files of each thread one after another."""

    session_id: str
    rollouts: list[Rollout]
    hooks: HookLog

    @property
    def files(self) -> Sequence[InputFile]:
        return [*dict.fromkeys(rollout.file for rollout in self.rollouts), *self.hooks.files]

    @property
    def working_directory(self) -> str:
        directories = [rollout.header.cwd for rollout in self._in_order()]
        directories += [event.payload.cwd or "" for event in self.hooks.events]
        return next(filter(None, directories), "")

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        session = CodexSession(self.session_id, out, options)
        for event in self.hooks.events:
            session.feed_hook(event)
            if not self.rollouts:
                session.replay(event)

        by_thread = defaultdict(list)
        for rollout in self._in_order():
            by_thread[rollout.header.thread_id].append(rollout)
        streams = []
        for rank, rollouts in enumerate(by_thread.values()):
            streams.append(Stream(rollouts[0].header.start_ns, rank, _lines_of(rollouts, session, out)))

        feed = session.feed
        for count, line in enumerate(merged(streams), 1):
            feed(line)
            if count % RECORDS_PER_STEP == 0:
                yield
        finish(session, out, end_of_input)

    def _in_order(self) -> list[Rollout]:
        """Sort the files by their starts. Of two copies of a file, the longer goes first."""
        return sorted(self.rollouts, key=lambda each: (each.header.start_ns, -each.file.size))


def _lines_of(rollouts: list[Rollout], session: CodexSession, out: Output) -> Iterator[TimedLine]:
    for rollout in rollouts:
        thread = session.thread(rollout.header)
        thread.begin_file(rollout.header)
        if rollout.header.is_bare:
            yield from timed_bare_items(rollout.records(BARE_ITEM_DECODER, out), thread, rollout.file.label, out)
        else:
            yield from timed_lines(read_ahead(rollout.records(LINE_DECODER, out)), thread, rollout.file.label, out)
