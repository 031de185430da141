"""A `LogJob` feeds the JSON objects of several files to one assembler, file after file."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from otel_bridge.assembly.assembler import Assembler, FileInfo, Options, Output, Record
from otel_bridge.extension.jobs import RECORDS_PER_STEP, EndOfInput, Job, finish
from otel_bridge.extension.source import RecognisedFile
from otel_bridge.files.discovery import InputFile, file_at
from otel_bridge.files.records import ANY_OBJECT, RecordReader, first_records
from otel_bridge.model.findings import Location


@dataclass(slots=True)
class LogJob(Job):
    """Reads `logs` in their order. The `companions` were read while planning."""

    make_assembler: Callable[[Output, Options], Assembler]
    logs: list[tuple[InputFile, FileInfo]]
    companions: list[InputFile]

    @property
    def files(self) -> Sequence[InputFile]:
        return [file for file, _ in self.logs] + self.companions

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        assembler = self.make_assembler(out, options)
        for file, info in self.logs:
            assembler.begin(info)
            records = RecordReader(file.path, ANY_OBJECT, out, file.label).records()
            for count, (record, line) in enumerate(records, 1):
                assembler.feed(record, Location(file.label, line))
                if count % RECORDS_PER_STEP == 0 or len(out.spans) >= RECORDS_PER_STEP:
                    yield
            yield
        finish(assembler, out, end_of_input)


def plan_log_job(
    files: Sequence[RecognisedFile],
    make_assembler: Callable[[Output, Options], Assembler],
    order: Callable[[FileInfo], Any],
    companions_of: Callable[[str], Sequence[str]],
) -> LogJob:
    """Give each file its companions, and sort the files by `order`."""
    logs = []
    companions: dict[str, InputFile] = {}
    for file, _, first in files:
        descriptions = {}
        if not file.is_copy:
            for companion, record in _readable(companions_of(file.path)):
                companions[companion.path] = companion
                descriptions[os.path.basename(companion.path)] = record
        logs.append((file, FileInfo(file.label, file.modified_ns, first, descriptions)))

    logs = [(file, info) for file, info in logs if file.path not in companions]
    logs.sort(key=lambda log: order(log[1]))
    return LogJob(make_assembler, logs, list(companions.values()))


def _readable(paths: Sequence[str]) -> Iterator[tuple[InputFile, Record]]:
    """Yield each of these files that holds a JSON object, with that object."""
    for path in filter(os.path.isfile, paths):
        file = file_at(path)
        record = next(first_records(path, 1), None)
        if file is not None and record is not None:
            yield file, record
