"""A job is a set of files that must be read together. Jobs are independent, and may run in separate processes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from otel_bridge.assembly.assembler import FileInfo, Options, Output
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import ANY_OBJECT, RecordReader
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Outcome
from otel_bridge.sources.registry import load_format

RECORDS_PER_STEP = 500


class EndOfInput(NamedTuple):
    """What becomes of work that is still open where the input ends. By default it is closed."""

    now_ns: int = 0  # if given, work that may still go on at this time is held back
    preview: bool = False  # and then given out all the same, marked as running


CLOSE = EndOfInput()


class Closable(Protocol):
    def advance(self, now_ns: int) -> Sequence[str]: ...

    def close(self) -> None: ...


class Job(Protocol):
    @property
    def files(self) -> Sequence[InputFile]: ...

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        """Pauses now and then, so that the caller can empty `out`."""


@dataclass(slots=True)
class FormatJob:
    """All the files of one format, one after another."""

    format: str
    members: list[tuple[InputFile, FileInfo]]
    companions: list[InputFile]

    @property
    def files(self) -> Sequence[InputFile]:
        return [file for file, _ in self.members] + self.companions

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        assembler = load_format(self.format).assembler(out, options)
        for file, info in self.members:
            assembler.begin(info)
            for count, (record, line) in enumerate(RecordReader(file.path, ANY_OBJECT, out, file.label).records(), 1):
                assembler.feed(record, Location(file.label, line))
                if not count % RECORDS_PER_STEP or len(out.spans) >= RECORDS_PER_STEP:
                    yield
            yield
        finish(assembler, out, end_of_input)


def finish(assembler: Closable, out: Output, end_of_input: EndOfInput) -> None:
    if not end_of_input.now_ns:
        assembler.close()
    elif not end_of_input.preview:
        out.held += assembler.advance(end_of_input.now_ns)
    else:
        assembler.advance(end_of_input.now_ns)
        finished = len(out.spans)
        assembler.close()
        for span in out.spans[finished:]:
            if span.outcome == Outcome.UNFINISHED:
                span.attributes[names.OUTCOME] = Outcome.RUNNING
                span.attributes.pop(names.ERROR_TYPE, None)
