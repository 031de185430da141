"""A job reads files that belong together. Jobs are independent, so each may run in another process."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.files.discovery import InputFile
from otel_bridge.model import names
from otel_bridge.model.span import Outcome

RECORDS_PER_STEP = 500  # A reader lets its caller take spans away this often, which bounds the memory.


class EndOfInput(NamedTuple):
    """Says what becomes of work that is still open where the input ends. By default it is closed."""

    now_ns: int = 0  # If this is given, work that may still go on at this time is held back.
    preview: bool = False  # Open work is given out all the same, and marked as running.


CLOSE = EndOfInput()
PREVIEW_WITHOUT_TIMEOUTS = EndOfInput(preview=True)


class Closable(Protocol):
    """Holds open work that `finish` can bring to an end."""

    def advance(self, now_ns: int) -> Sequence[str]:
        """Finish what cannot go on any more at `now_ns`, and describe each round that still can."""

    def close(self) -> None:
        """Finish everything, because nothing more will come."""


class Job(Protocol):
    """Opens its own files and assembles them. It must be picklable. Inherit from it to get the defaults."""

    @property
    def files(self) -> Sequence[InputFile]:
        """Return the files that the job reads. `import` skips a job of which none has changed."""

    @property
    def working_directory(self) -> str:
        """Return the folder in which the session began, if the files say. `import` takes that project's settings."""
        return ""

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        """Append spans and findings to `out`. Yield now and then, so that the caller can take them away."""

    def resumed(self, checkpoint: Record) -> "Job | None":
        """Return a job that gives only the spans after one of `Output.checkpoint`, or None if all must be read."""
        return None

    def ends(self) -> Iterator[tuple["Job", int]]:
        """Yield jobs for ever longer ends of a large input, each with the time from which its rounds are complete."""
        return iter(())


def size_of(job: Job) -> int:
    """Return the number of bytes that a job reads."""
    return sum(file.size for file in job.files)


def finish(assembler: Closable, out: Output, end_of_input: EndOfInput) -> None:
    """Close, hold back or preview the work that is open at the end of the input."""
    if end_of_input == CLOSE:
        assembler.close()
        return

    out.held += assembler.advance(end_of_input.now_ns)
    if not end_of_input.preview:
        return

    already_finished = len(out.spans)
    assembler.close()
    for span in out.spans[already_finished:]:
        out.provisional.add(span.span_id)
        if span.outcome == Outcome.UNFINISHED:
            span.attributes[names.OUTCOME] = Outcome.RUNNING
            span.attributes.pop(names.ERROR_TYPE, None)
