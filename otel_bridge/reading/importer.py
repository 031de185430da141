"""Reads jobs into the outbox, in two processes where that pays, while a courier empties it."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.outbox import Outbox, OutboxFull
from otel_bridge.delivery.protobuf import EncodedSpan, Encoder
from otel_bridge.extension.jobs import Job
from otel_bridge.model.errors import BridgeError
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.tally import Tally
from otel_bridge.settings.load import Settings

_WORTH_A_SECOND_PROCESS = 8 * 1024 * 1024  # of input beside the largest job
_READS_ON_FOR = 10.0  # seconds, when nothing gets through. That is enough for most histories to reach the outbox.
_TICK = 0.1
_BYTES_PER_TRANSACTION = 1536 * 1024
_LONGEST_GATHERING = 0.5  # seconds, so that the progress bar moves


class Step(NamedTuple):
    tally: Tally
    out: Output  # without its spans
    finished: int | None = None  # the index of a job that has been read to its end, with nothing held back


class Importer:
    def __init__(self, settings: Settings, reading: Reading, *, again: bool = False) -> None:
        self.gave_up = False  # because nothing gets through
        self._settings = settings
        self._reading = reading
        self._again = again

    def run(self, jobs: Sequence[Job], sender: BackgroundSender) -> Iterator[Step]:
        started = time.monotonic()
        sizes = list(map(_size, jobs))
        queue = sorted(enumerate(jobs), key=lambda numbered: -sizes[numbered[0]])
        is_shared = (os.cpu_count() or 1) > 1 and sum(sizes) - max(sizes, default=0) > _WORTH_A_SECOND_PROCESS
        with closing(self._in_two_processes(queue) if is_shared else self._steps(queue)) as steps:
            for step in steps:
                yield step
                sender.wake()
                if sender.is_stuck() and time.monotonic() > started + _READS_ON_FOR:
                    self.gave_up = True  # what has not been read is still in its files
                    return

    def _steps(self, queue: Iterable[tuple[int, Job]]) -> Generator[Step, None, None]:
        """A step is told only once its spans are stored."""
        settings = self._settings
        with closing(Outbox(settings.state, settings.endpoint.name, settings.max_disk_mb)) as outbox:
            for steps, spans in _gathered(self._encoded(queue)):
                while (new := self._add(outbox, spans)) is None:
                    time.sleep(_TICK)
                    yield Step(Tally(), Output())
                steps[0].tally.new = new
                yield from steps

    def _encoded(self, queue: Iterable[tuple[int, Job]]) -> Iterator[tuple[Step, list[EncodedSpan]]]:
        encode = Encoder(Resources(self._settings.service_name, self._settings.resource_attributes)).encode
        for index, job in queue:
            unread = _size(job)
            held = False
            for batch in self._reading.batches(job):
                tally = Tally(held=batch.held)
                tally.count(batch.spans)
                batch.bytes_read = min(batch.bytes_read, unread)
                unread = unread - batch.bytes_read
                held = held or bool(batch.held)
                yield Step(tally, batch), list(map(encode, batch.take_spans()))
            yield Step(Tally(), Output(bytes_read=unread), None if held else index), []

    def _add(self, outbox: Outbox, spans: list[EncodedSpan]) -> int | None:
        """None while the outbox is full and being emptied."""
        was_waiting = outbox.has_waiting()
        try:
            return outbox.add(spans, again=self._again)
        except OutboxFull as error:
            if was_waiting or outbox.has_waiting():
                return None
            raise BridgeError(f"{error}, filled by spans that cannot be sent. See `otel-bridge status`.") from error

    def _in_two_processes(self, queue: list[tuple[int, Job]]) -> Generator[Step, None, None]:
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        try:
            taken = context.Value("q", 0)
        except OSError:  # no shared memory, as in some containers
            yield from self._steps(queue)
            return
        inbox, outlet = context.Pipe(duplex=False)
        helper = context.Process(target=self._help, args=(queue, taken, outlet), daemon=True)
        helper.start()
        outlet.close()
        try:
            is_helping = True
            for step in self._steps(_take_turns(queue, taken)):
                yield step
                while is_helping and inbox.poll():
                    is_helping = yield from _pass_on(inbox)
            while is_helping:
                if inbox.poll(_TICK):
                    is_helping = yield from _pass_on(inbox)
                else:
                    yield Step(Tally(), Output())
        finally:
            helper.kill()
            helper.join()

    def _help(self, queue: list[tuple[int, Job]], taken: Any, outlet: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_die_with_parent, daemon=True).start()
        try:
            for step in self._steps(_take_turns(queue, taken)):
                outlet.send(step)
        except BridgeError as error:
            outlet.send(error)
        else:
            outlet.send(None)


def _gathered(encoded: Iterable[tuple[Step, list[EncodedSpan]]]) -> Iterator[tuple[list[Step], list[EncodedSpan]]]:
    """Each transaction rewrites much of the record of sent ids, so there should be few."""
    steps: list[Step] = []
    spans: list[EncodedSpan] = []
    size = 0
    due = time.monotonic() + _LONGEST_GATHERING
    for step, more in encoded:
        steps.append(step)
        spans += more
        size += sum([len(span.data) for span in more])
        if size >= _BYTES_PER_TRANSACTION or time.monotonic() >= due:
            yield steps, spans
            steps = []
            spans = []
            size = 0
            due = time.monotonic() + _LONGEST_GATHERING
    if steps:
        yield steps, spans


def _pass_on(inbox: Connection) -> Generator[Step, None, bool]:
    try:
        message = inbox.recv()
    except EOFError:
        raise BridgeError("the import's second process died. Nothing was lost; run the import again.") from None
    if isinstance(message, BridgeError):
        raise message
    if message is not None:
        yield message
    return message is not None


def _take_turns(queue: list[tuple[int, Job]], taken: Any) -> Iterator[tuple[int, Job]]:
    while True:
        with taken.get_lock():
            index = taken.value
            taken.value += 1
        if index >= len(queue):
            return
        yield queue[index]


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _size(job: Job) -> int:
    return sum(file.size for file in job.files)
