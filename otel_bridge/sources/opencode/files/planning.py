"""This module sorts the sessions of all stores into families, and chooses among the copies of a session.

Copies are common: OpenCode leaves its old files in place when it moves them into the database.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.opencode.files import paths
from otel_bridge.sources.opencode.files.database import DatabaseStore
from otel_bridge.sources.opencode.files.exports import OF_VERSION_2, ExportStore
from otel_bridge.sources.opencode.files.family_job import FamilyJob
from otel_bridge.sources.opencode.files.session_entries import VERSION_2
from otel_bridge.sources.opencode.files.storage import StorageStore, read_session
from otel_bridge.sources.opencode.files.store import Member, families_of

_Copy = tuple[Member, InputFile]


def plan_families(
    entries: Sequence[InputFile], session_files: Sequence[InputFile], exports: Sequence[InputFile], out: Output
) -> list[FamilyJob]:
    """Return a job for each family."""
    copies: dict[str, list[_Copy]] = defaultdict(list)
    for member, file in [*_in_databases(entries, out), *_in_storage(session_files, out), *_in_exports(exports, out)]:
        copies[member.session.id].append((member, file))

    # Of equally new copies the first wins, which is the quickest to read.
    newest = [max(each, key=lambda copy: copy[0].session.time.updated)[0] for each in copies.values()]
    jobs = []
    for members in families_of(newest):
        files = [file for member in members for _, file in copies[member.session.id]]
        jobs.append(FamilyJob(members, list(dict.fromkeys(files))))
    return jobs


def _in_databases(entries: Sequence[InputFile], out: Output) -> Iterator[_Copy]:
    by_database: dict[str, list[InputFile]] = defaultdict(list)
    for file in entries:
        if file.entry == VERSION_2:
            out.report(Rule.DAMAGED, Location(file.label.removesuffix(f"#{file.entry}"), 0), OF_VERSION_2)
        else:
            by_database[file.disk_path].append(file)

    for path, files in by_database.items():
        store = DatabaseStore(path, files[0].label.removesuffix(f"#{files[0].entry}"))
        try:
            with closing(store.database):
                sessions = {session.id: session for session in store.sessions()}
        except OSError as error:
            problem = f"cannot be read as OpenCode's database: {error.strerror or error}"
            out.report(Rule.DAMAGED, Location(store.label, 0), problem)
            continue
        for file in files:
            if file.entry in sessions:
                yield Member(sessions[file.entry], store, file.label), file
            elif not file.entry:
                problem = "its messages cannot be read. Run the command again, or restore the file from a backup"
                out.report(Rule.DAMAGED, Location(store.label, 0), problem)


def _in_storage(session_files: Sequence[InputFile], out: Output) -> Iterator[_Copy]:
    stores: dict[str, StorageStore] = {}
    for file in session_files:
        folder = paths.storage_of(file.path)
        if folder is None:
            out.report(Rule.DAMAGED, Location(file.label, 0), "it does not lie in a folder storage/session/PROJECT")
        elif session := read_session(file.path, out):
            yield Member(session, stores.setdefault(folder, StorageStore(folder)), file.label), file


def _in_exports(exports: Sequence[InputFile], out: Output) -> Iterator[_Copy]:
    for file in exports:
        store = ExportStore(file)
        for session in store.sessions(out):
            yield Member(session, store, file.label), file
