"""Planning groups files by session, and sessions into families that share history or that work as a team."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import tzinfo

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.discovery import InputFile, file_at
from otel_bridge.sources.claude_code.assembly.plans import PlanHandover
from otel_bridge.sources.claude_code.files.hook_logs import read_hook_logs
from otel_bridge.sources.claude_code.files.layout import Transcript, describe
from otel_bridge.sources.claude_code.files.paths import agent_files_beside
from otel_bridge.sources.claude_code.files.session_job import SessionJob
from otel_bridge.sources.claude_code.files.session_reader import SessionInput
from otel_bridge.sources.claude_code.files.stream_logs import find_stream_logs
from otel_bridge.sources.claude_code.files.teams import LeadFinder


def plan_sessions(
    transcript_files: Sequence[InputFile],
    stream_logs: Sequence[InputFile],
    hook_logs: Sequence[InputFile],
    out: Output,
    zone: tzinfo | None,
) -> list[SessionJob]:
    """Plan one job for each family of sessions."""
    transcripts = [describe(file, zone) for file in transcript_files]
    transcripts += _agents_beside_named_files(transcripts, zone)

    sessions: dict[str, SessionInput] = {}
    for transcript in transcripts:
        session = sessions.setdefault(transcript.session_id, SessionInput(transcript.session_id))
        if transcript.agent_id:
            session.agents.append(transcript)
        else:
            session.mains.append(transcript)
    for session_id, logs in find_stream_logs(stream_logs, out).items():
        session = sessions.setdefault(session_id, SessionInput(session_id))
        if not session.mains:
            session.streams = logs
    for session_id, log in read_hook_logs(hook_logs, out, zone).items():
        session = sessions.setdefault(session_id, SessionInput(session_id))
        session.hooks = log
    _share_plans(sessions.values())

    _find_leads(sessions, zone)
    return [SessionJob(sorted(family, key=_originals_first)) for family in _families(list(sessions.values()))]


def _find_leads(sessions: dict[str, SessionInput], zone: tzinfo | None) -> None:
    """Tell each teammate that has a session of its own which session spawned it."""
    mains = [main for session in sessions.values() for main in session.mains]
    finder = LeadFinder(mains, zone)
    for main in mains:
        if main.teammate and (lead := finder.lead_of(main)):
            sessions[main.session_id].lead_id = lead.session_id


def _share_plans(sessions: Iterable[SessionInput]) -> None:
    """Tell each session of the plans with which the sessions in its folder begin."""
    plans_by_folder: dict[str, list[PlanHandover]] = defaultdict(list)
    for session in sessions:
        for main in session.mains:
            session.plans = plans_by_folder[os.path.dirname(main.file.label)]
            if main.plan is not None:
                session.plans.append(main.plan)


def _families(sessions: list[SessionInput]) -> Iterable[list[SessionInput]]:
    """Join the sessions that name each other or begin with the same row. This is a union-find."""
    parents: dict[str, str] = {}

    def root_of(key: str) -> str:
        while key in parents:
            key = parents[key]
        return key

    for session in sessions:
        for main in session.mains:
            relatives = list(main.other_sessions)
            if session.lead_id:
                relatives.append(session.lead_id)
            if main.first_uuid:
                relatives.append(f"row {main.first_uuid}")
            for relative in relatives:
                if root_of(relative) != root_of(session.id):
                    parents[root_of(session.id)] = root_of(relative)

    families: dict[str, list[SessionInput]] = defaultdict(list)
    for session in sessions:
        families[root_of(session.id)].append(session)
    return families.values()


def _agents_beside_named_files(transcripts: list[Transcript], zone: tzinfo | None) -> list[Transcript]:
    """Find the subagents of version 2.0 for the main files that the user named one by one."""
    named = [each for each in transcripts if each.file.named and each.agent_id is None and not each.file.is_copy]
    if not named:
        return []

    known_paths = {os.path.abspath(each.file.path) for each in transcripts}
    wanted_sessions = {each.session_id for each in named}
    one_in_each_folder = {os.path.dirname(each.file.path): each.file.path for each in named}
    agents = []
    for main_path in one_in_each_folder.values():
        for path in agent_files_beside(main_path):
            file = file_at(path)
            if file is None or os.path.abspath(path) in known_paths:
                continue
            known_paths.add(os.path.abspath(path))
            agent = describe(file, zone)
            if agent.agent_id and agent.session_id in wanted_sessions:
                agents.append(agent)
    return agents


def _originals_first(session: SessionInput) -> tuple[float, ...]:
    """Sort a fork after its original, whose history is more complete, and a teammate after its lead."""
    if not session.mains:
        return ()
    main = session.mains[0]
    is_fork = bool(main.other_sessions)
    return (bool(session.lead_id), is_fork, main.begun_ns or math.inf, not session.agents, main.file.modified_ns)
