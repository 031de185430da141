"""`import --output` writes spans to a file as OTLP/JSON lines, and keeps no state."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from otel_bridge.assembly.assembler import Output
from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.extension.jobs import Job
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.recent import Recent
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.import_archive import ImportArchive
from otel_bridge.reading.routing import resources_of, run_routed
from otel_bridge.reading.tally import Tally
from otel_bridge.settings.by_directory import SettingsByDirectory
from otel_bridge.settings.load import Settings

STDOUT = "-"
_OUR_FIRST_BYTES = b'{"resourceSpans":'
_SPANS_REMEMBERED = 200_000  # Their ids take about 30 MB.


def without_output(files: Sequence[InputFile], output: str) -> list[InputFile]:
    """Leave an earlier output out of the inputs. Raise BridgeError if writing `output` would destroy a log."""
    if not os.path.isfile(output):
        return list(files)

    target = os.path.realpath(output)
    others = []
    for file in files:
        if os.path.realpath(file.disk_path) != target:
            others.append(file)
        elif file.named or not _is_our_output(target):
            raise BridgeError(f"--output {output} is one of the inputs")
    return others


def export(
    jobs: Sequence[Job],
    settings: SettingsByDirectory,
    reading_for: Callable[[Settings], Reading],
    output: str,
    on_batch: Callable[[Output], None],
    archive: ImportArchive | None,
) -> Tally:
    """Write each span once, although several inputs may hold it. Each has the level and the labels of its project."""
    tally = Tally()
    written: Recent[bytes, bool] = Recent(_SPANS_REMEMBERED)

    def batches() -> Iterator[tuple[Settings, Output]]:
        yield from run_routed(jobs, settings, lambda each: reading_for(each).batches)
        if archive is not None:
            archived = archive.jobs_without_files(tally.trace_ids)
            yield from run_routed(archived, settings, lambda each: reading_for(each).batches)

    with _open_output(output) as file:
        for its_settings, batch in batches():
            on_batch(batch)
            fresh = []
            for span in batch.spans:
                if span.span_id not in written:
                    written[span.span_id] = True
                    fresh.append(span)
            if fresh:
                file.writelines(json_lines(fresh, resources_of(its_settings)))
                tally.count(fresh)
    return tally


def _is_our_output(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_OUR_FIRST_BYTES)) in (_OUR_FIRST_BYTES, b"")


@contextmanager
def _open_output(path: str) -> Iterator[IO[bytes]]:
    if path == STDOUT:
        yield sys.stdout.buffer
        return
    try:
        with open(path, "wb") as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from error
