"""This module sorts the files of Codex into jobs."""

from collections.abc import Sequence
from datetime import tzinfo
from functools import partial

from otel_bridge.assembly.assembler import Output
from otel_bridge.extension.jobs import Job
from otel_bridge.extension.log_job import plan_log_job
from otel_bridge.extension.source import RecognisedFile
from otel_bridge.sources.codex.assembly.exec_stream import ExecStreamAssembler
from otel_bridge.sources.codex.files.hook_logs import HookLog, read_hook_logs
from otel_bridge.sources.codex.files.rollouts import by_session, rollouts_in
from otel_bridge.sources.codex.files.session_job import SessionJob


def plan_sessions(
    rollouts: Sequence[RecognisedFile],
    streams: Sequence[RecognisedFile],
    hook_logs: Sequence[RecognisedFile],
    out: Output,
    zone: tzinfo | None,
) -> list[Job]:
    """Plan one job for each session, and one for all output of `codex exec --json`."""
    sessions = by_session(rollout for found in rollouts for rollout in rollouts_in(found.file))
    logs = read_hook_logs([found.file for found in hook_logs], out, zone)
    session_ids = dict.fromkeys([*sessions, *logs])
    jobs: list[Job] = [SessionJob(each, sessions.get(each, []), logs.get(each, HookLog())) for each in session_ids]
    if streams:
        assembler = partial(ExecStreamAssembler, frozenset(session_ids))
        jobs.append(plan_log_job(streams, assembler, lambda file: (file.modified_ns, file.path), lambda path: ()))
    return jobs
