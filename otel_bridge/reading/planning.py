"""Planning hands each source the files that it recognises, and collects the jobs."""

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Output
from otel_bridge.extension.jobs import Job
from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.reading.recognition import EMPTY, ForeignFile, recognise
from otel_bridge.sources.registry import all_sources, format_names, mapped_source


class Plan(msgspec.Struct):
    """Holds the jobs, and what was left out or found wrong while they were planned."""

    jobs: list[Job] = field(default_factory=list)
    foreign: list[ForeignFile] = field(default_factory=list)
    empty: list[InputFile] = field(default_factory=list)
    out: Output = field(default_factory=Output)


def accepted_formats() -> str:
    """Say which files are read."""
    forms = "as JSON Lines, a JSON array or server-sent events, plain or gzipped"
    return f"It reads {', '.join(format_names())}, {forms}. For a log of your own, give a --mapping."


def plan(
    files: Sequence[InputFile], forced: str | None = None, zone: tzinfo | None = None, mapping: str | None = None
) -> Plan:
    """Sort files into jobs. Raise BridgeError if a file that the user named is in none of our formats."""
    sources = all_sources()
    if mapping is not None:
        sources = [mapped_source(mapping)]
        forced = sources[0].name
        files = [file for file in files if os.path.abspath(file.path) != os.path.abspath(mapping)]
    source_of_format = {name: source for source in sources for name in source.formats}
    files_by_source: dict[Source, list[RecognisedFile]] = defaultdict(list)
    unrecognised = []
    for file in files:
        found = recognise(file, sources, forced)
        if isinstance(found, ForeignFile):
            unrecognised.append(found)
        else:
            files_by_source[source_of_format[found.format]].append(found)

    result = Plan()
    for source in sources:
        if source in files_by_source:
            result.jobs += source.plan(files_by_source[source], result.out, zone)

    for other in _without_companions(unrecognised, result.jobs, list(files_by_source)):
        if other.description == EMPTY:
            result.empty.append(other.file)
        elif other.file.named:
            problem = f"{other.file.label} is in no format that otel-bridge reads: it is {other.description}."
            raise BridgeError(f"{problem} {accepted_formats()}")
        else:
            result.foreign.append(other)
    return result


def _without_companions(files: list[ForeignFile], jobs: list[Job], sources: list[Source]) -> list[ForeignFile]:
    """Leave out the files that describe a log, also where that log is empty."""
    if not files:
        return []

    companions = [file.path for job in jobs for file in job.files]
    for other in files:
        if other.description == EMPTY:
            for source in sources:
                companions += source.companions(other.file.label)
    known = set(map(os.path.abspath, companions))
    return [other for other in files if os.path.abspath(other.file.path) not in known]
