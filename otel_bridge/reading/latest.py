"""Finds the newest traces of a large history without reading all of it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from otel_bridge.extension.jobs import Job
from otel_bridge.files.discovery import SUBAGENTS, InputFile
from otel_bridge.files.opening import is_plain
from otel_bridge.sources.claude_code.files.layout import time_at
from otel_bridge.sources.claude_code.files.session_job import SessionJob

_SMALL = 16 * 1024 * 1024  # read whole in well under a second
_FIRST_TAIL = 1024 * 1024
_GROWTH = 4


def is_large(files: Sequence[InputFile]) -> bool:
    return sum(file.size for file in files) > _SMALL


def newest_first(files: Sequence[InputFile]) -> Iterator[tuple[list[InputFile], int]]:
    """Groups of files to plan together, each with the time after which no later group was written to.

    Sessions that share history, and the subagents of each, lie in one project's folder.
    """
    if not is_large(files):
        yield list(files), 0
        return
    by_folder: dict[str, list[InputFile]] = {}
    for file in files:
        session = file.path.partition(f"{os.sep}{SUBAGENTS}{os.sep}")[0]
        by_folder.setdefault(session.rpartition(os.sep)[0], []).append(file)
    folders = sorted(((max(f.modified_ns for f in group), group) for group in by_folder.values()), reverse=True)
    for index, (_, group) in enumerate(folders, 1):
        yield group, folders[index][0] if index < len(folders) else 0


def tails(job: Job) -> Iterator[tuple[Job, int]]:
    """Ever longer ends of a large session, each with the time at which it begins. Nothing for other jobs."""
    if not isinstance(job, SessionJob):
        return
    session = max(job.sessions, key=lambda each: max(file.modified_ns for file in each.files))
    others_ns = max((f.modified_ns for each in job.sessions if each is not session for f in each.files), default=0)
    if len(session.mains) != 1 or (main := session.mains[0].file).size <= _SMALL or not is_plain(main.path):
        return
    size = _FIRST_TAIL
    while main.size > size * _GROWTH:
        offset = main.size - size
        if since_ns := time_at(main.path, None, offset):
            recent = (agent for agent in session.agents if agent.file.modified_ns >= since_ns)
            agents = [agent for agent in recent if time_at(agent.file.path, None) >= since_ns]
            hooks = replace(session.hooks, events=[e for e in session.hooks.events if e.time_ns >= since_ns])
            yield SessionJob([replace(session, offset=offset, agents=agents, hooks=hooks)]), max(since_ns, others_ns)
        size *= _GROWTH
