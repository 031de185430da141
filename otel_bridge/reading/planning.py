"""Sorts files into jobs."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import tzinfo
from itertools import product
from typing import NamedTuple

from otel_bridge.assembly.assembler import FileInfo, Output, Record
from otel_bridge.extension.jobs import FormatJob, Job
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import ANY_OBJECT, RecordReader
from otel_bridge.model.errors import BridgeError
from otel_bridge.reading.recognition import EMPTY, Recognised, recognise
from otel_bridge.sources.claude_code.files.families import plan_sessions
from otel_bridge.sources.claude_code.files.layout import META_SUFFIX, subagent_by_path
from otel_bridge.sources.registry import ACCEPTED, HOOK_LOG, TRANSCRIPT, load_format


class Plan(NamedTuple):
    jobs: list[Job]
    foreign: list[Recognised]
    empty: list[InputFile]


def plan(files: Sequence[InputFile], out: Output, forced: str | None = None, zone: tzinfo | None = None) -> Plan:
    """Raises BridgeError if a file that the user named is in none of our formats."""
    by_format: dict[str, list[Recognised]] = defaultdict(list)
    for file in files:
        if file.size and not forced and subagent_by_path(file.label):
            by_format[TRANSCRIPT].append(Recognised(file, TRANSCRIPT, {}))
        elif not file.path.removesuffix(".gz").endswith(META_SUFFIX):
            found = recognise(file, forced)
            by_format[found.format].append(found)
    others = by_format.pop("", [])
    transcripts, hook_logs = ([found.file for found in by_format.pop(name, ())] for name in (TRANSCRIPT, HOOK_LOG))
    jobs: list[Job] = [*plan_sessions(transcripts, hook_logs, out, zone)]
    jobs += [_format_job(name, members) for name, members in by_format.items()]
    used = {os.path.abspath(file.path) for job in jobs for file in job.files} if others else set()
    for name, empty in product(by_format, (found.file for found in others if found.seen == EMPTY)):
        used.update(map(os.path.abspath, _companion_paths(empty, load_format(name).companions)))
    others = [found for found in others if os.path.abspath(found.file.path) not in used]
    foreign = [found for found in others if found.seen != EMPTY]
    for found in foreign:
        if found.file.named:
            raise BridgeError(
                f"{found.file.label} is in no format that otel-bridge reads: it is {found.seen}. {ACCEPTED}"
            )
    return Plan(jobs, foreign, [found.file for found in others if found.seen == EMPTY])


def _format_job(name: str, members: list[Recognised]) -> FormatJob:
    source = load_format(name)
    beside = {found.file: _companion(found.file, source.companions) for found in members}
    companions = {companion[0].path: companion[0] for companion in beside.values() if companion}
    described = [
        (found.file, FileInfo(found.file.label, found.file.modified_ns, found.first, companion and companion[1]))
        for found in members
        if found.file.path not in companions
        for companion in [beside[found.file]]
    ]
    return FormatJob(name, sorted(described, key=lambda member: source.order(member[1])), list(companions.values()))


def _companion_paths(file: InputFile, names_for: Callable[[str], Sequence[str]]) -> list[str]:
    folder, name = os.path.split(file.label)
    return [os.path.join(folder, each) for each in names_for(name) if each != name]


def _companion(file: InputFile, names_for: Callable[[str], Sequence[str]]) -> tuple[InputFile, Record] | None:
    for path in _companion_paths(file, names_for):
        if file.path == file.label and os.path.isfile(path):
            for record, _ in RecordReader(path, ANY_OBJECT, Output()).records():
                status = os.stat(path)
                return InputFile(path, status.st_size, status.st_mtime_ns, False, path), record
    return None
