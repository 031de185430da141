"""This module sorts the files of Gemini CLI into one job for each session, and runs such a job."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_envelopes import find_payload
from otel_bridge.assembly.hook_senders import sender_of
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.extension.jobs import EndOfInput, Job, finish
from otel_bridge.extension.source import RecognisedFile
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.read_ahead import read_ahead
from otel_bridge.files.records import ANY_OBJECT, RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.gemini_cli.assembly import SERVICE
from otel_bridge.sources.gemini_cli.assembly.hook_events import HookEvent, read_hook_event
from otel_bridge.sources.gemini_cli.assembly.session import GeminiSession
from otel_bridge.sources.gemini_cli.files import paths
from otel_bridge.sources.gemini_cli.files.headers import header_from, read_header, working_directory
from otel_bridge.sources.gemini_cli.files.streams import Item, feed, read_records, record_items


@dataclass(slots=True)
class SessionJob(Job):
    """Reads one session. Each of its files comes with the time at which it was begun.

    A session has several main files if it was resumed after an upgrade, or compacted by an older version.
    """

    session_id: str
    directory: str = ""
    main_files: list[tuple[int, InputFile]] = field(default_factory=list)
    subagent_files: list[tuple[int, InputFile]] = field(default_factory=list)
    hook_logs: list[InputFile] = field(default_factory=list)
    events: list[HookEvent] = field(default_factory=list)

    @property
    def files(self) -> Sequence[InputFile]:
        return [file for _, file in self.main_files + self.subagent_files] + self.hook_logs

    @property
    def working_directory(self) -> str:
        return self.directory

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        main: list[Iterator[Item]] = []
        subagents = []
        for start_ns, file in sorted(self.subagent_files):
            records = read_records(file.path, file.label, out)
            subagents.append((start_ns, record_items(records, file.label, paths.agent_id_of(file.label), out)))
        for start_ns, file in sorted(self.main_files):
            records = read_records(file.path, file.label, out)
            head = list(islice(records, 1))
            # Some versions keep a subagent's file beside its session's. A document says so only at its end.
            if head and head[0][0].kind == "subagent":
                items = record_items(chain(head, records), file.label, paths.agent_id_of(file.label), out)
                subagents.append((start_ns, items))
            else:
                main.append(record_items(chain(head, records), file.label, "", out))

        session = GeminiSession(self.session_id, out, options, self.directory)
        yield from feed(session, read_ahead(chain(*main)), subagents, self.events)
        finish(session, out, end_of_input)


def plan_sessions(files: Iterable[RecognisedFile], hook_logs: Iterable[InputFile], out: Output) -> list[SessionJob]:
    """Return a job for each session that has a file."""
    jobs: dict[str, SessionJob] = {}
    directories: dict[str, str] = {}
    for file, _, first in files:
        path = os.path.abspath(file.label)
        header = header_from(first) if first else read_header(file.path)
        parent_id = paths.parent_session_of(path)
        session_id = parent_id or header.session_id or paths.agent_id_of(path)
        job = jobs.setdefault(session_id, SessionJob(session_id))
        files_of_kind = job.subagent_files if parent_id else job.main_files
        files_of_kind.append((header.start_ns, file))
        if project := paths.project_folder_of(path):
            if project not in directories:
                directories[project] = working_directory(project, header.project_hash)
            job.directory = job.directory or directories[project]
    for log in hook_logs:
        _add_hook_log(log, jobs, out)
    return list(jobs.values())


def _add_hook_log(log: InputFile, jobs: dict[str, SessionJob], out: Output) -> None:
    """Give each job its events. They have no ids, so they can only complete a session's own file."""
    for record, line in RecordReader(log.path, ANY_OBJECT, out, log.label).records():
        payload = find_payload(record) or {}
        sender = sender_of(payload)
        if sender is not None and sender.name != SERVICE:
            out.skipped[f"hook event of {sender.title}"] += 1
            continue
        job = jobs.get(text(payload, "session_id"))
        if job is None:
            out.skipped["Gemini CLI hook event without its session's file"] += 1
            continue
        try:
            job.events.append(read_hook_event(record))
        except (ValueError, *REJECTED) as error:
            out.report(Rule.DAMAGED, Location(log.label, line), f"the record was left out: {error}")
        if log not in job.hook_logs:
            job.hook_logs.append(log)
