"""A large history is split into groups by its paths alone, so that only some of them have to be planned."""

from collections import defaultdict
from collections.abc import Sequence

from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.files.discovery import InputFile
from otel_bridge.reading.recognition import recognise
from otel_bridge.sources.registry import all_sources


def independent_groups(files: Sequence[InputFile]) -> list[Sequence[InputFile]]:
    """Split files into groups that give the same jobs when each is planned alone."""
    sources = all_sources()
    groups: dict[tuple[Source, str], list[InputFile]] = defaultdict(list)
    loose = []
    for file in files:
        if key := _group_of(file, sources):
            groups[key].append(file)
        else:
            loose.append(file)

    # A loose file of a source that has groups, such as a hook log, may belong with any of them.
    grouped_formats = {name for source, _ in groups for name in source.formats}
    for file in loose:
        found = recognise(file, sources)
        if isinstance(found, RecognisedFile) and found.format in grouped_formats:
            return [files]
    return [*groups.values(), loose]


def _group_of(file: InputFile, sources: Sequence[Source]) -> tuple[Source, str] | None:
    for source in sources:
        if name := source.group_of(file.path):
            return source, name
    return None
