"""Groups files by session, and sessions by the history that they share."""

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.discovery import InputFile, find_files
from otel_bridge.sources.claude_code.files.hook_logs import read_hook_logs
from otel_bridge.sources.claude_code.files.layout import Transcript, agent_files_beside, describe
from otel_bridge.sources.claude_code.files.session_job import SessionFiles, SessionJob

_NEVER = 2**63


def plan_sessions(
    transcripts: Sequence[InputFile], hook_logs: Sequence[InputFile], out: Output, zone: tzinfo | None
) -> list[SessionJob]:
    sessions: dict[str, SessionFiles] = {}
    for transcript in _with_older_agents([describe(file, zone) for file in transcripts], zone):
        session = sessions.setdefault(transcript.session_id, SessionFiles(transcript.session_id))
        (session.agents if transcript.agent_id else session.mains).append(transcript)
    for session_id, log in read_hook_logs(hook_logs, out, zone).items():
        sessions.setdefault(session_id, SessionFiles(session_id)).hooks = log

    heads = {session_id: session_id for session_id in sessions}

    def head_of(key: str) -> str:
        while (parent := heads.setdefault(key, key)) != key:
            heads[key] = key = heads.setdefault(parent, parent)
        return key

    for session in sessions.values():
        for main in session.mains:
            for relative in main.other_sessions | ({f"uuid {main.first_uuid}"} if main.first_uuid else set()):
                heads[head_of(relative)] = head_of(session.id)
    families: dict[str, list[SessionFiles]] = defaultdict(list)
    for session in sessions.values():
        families[head_of(session.id)].append(session)
    return [SessionJob(sorted(family, key=_originals_first)) for family in families.values()]


def _with_older_agents(found: list[Transcript], zone: tzinfo | None) -> list[Transcript]:
    named = [each for each in found if each.file.named and each.agent_id is None and each.file.path == each.file.label]
    if not named:
        return found
    known = {os.path.abspath(each.file.path) for each in found}
    one_per_folder = {os.path.dirname(each.file.path): each.file.path for each in named}.values()
    paths = [path for main in one_per_folder for path in agent_files_beside(main) if os.path.abspath(path) not in known]
    wanted = {each.session_id for each in named}
    beside = (describe(file, zone) for file in find_files(filter(os.path.isfile, paths)).files)
    return found + [each for each in beside if each.agent_id and each.session_id in wanted]


def _originals_first(session: SessionFiles) -> tuple[object, ...]:
    """A fork's copy of history lacks request starts and subagents, so it must come second."""
    if not session.mains:
        return (False, 0, False, 0)
    main = session.mains[0]
    return (bool(main.other_sessions), main.begun_ns or _NEVER, not session.agents, main.file.modified_ns)
