"""The views open the history here: the archive with the agents' files, or only the paths that the user named."""

import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TypeVar

from otel_bridge.archive.chunks import Chunk
from otel_bridge.archive.database import ArchiveError, ArchiveFile
from otel_bridge.archive.store import ArchiveStore, MemoryStore
from otel_bridge.cli.arguments import flags_of, trusted_environment
from otel_bridge.cli.filters import filters_of
from otel_bridge.cli.input_files import chosen_agents, input_files
from otel_bridge.cli.messages import warn
from otel_bridge.cli.view_warnings import ViewWarnings
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.filters import Filters
from otel_bridge.reading.history import History
from otel_bridge.reading.inputs import history_paths, no_history_error
from otel_bridge.settings.by_directory import SettingsByDirectory
from otel_bridge.settings.load import Settings

Result = TypeVar("Result")


def uses_archive(arguments: Namespace) -> bool:
    """Say whether the command reads the archive. One that is given paths reads only those."""
    is_given_input = arguments.paths or arguments.format or arguments.mapping
    return not is_given_input and settings_by_directory(arguments).uses_archive()


def settings_by_directory(arguments: Namespace) -> SettingsByDirectory:
    """Return the settings of each project, from which a view takes a session's masks and prices."""
    return SettingsByDirectory(trusted_environment(), flags_of(arguments), is_local_input=bool(arguments.paths))


def with_history(
    arguments: Namespace,
    settings: Settings,
    query: Callable[[History], Result],
    *,
    filters: Filters | None = None,
    quietly: bool = False,
) -> Result:
    """Return what `query` finds in the history. If the archive fails, `query` is called again on the files alone.

    `filters` replace those of the arguments. A view that asks again and again passes `quietly` after the first
    time, which leaves out the warnings.
    """
    agents = chosen_agents(arguments)
    paths = arguments.paths or history_paths(agents)
    projects = settings_by_directory(arguments)
    has_archive = uses_archive(arguments)
    open_work = [] if arguments.paths else _open_work(settings)

    def run(files: Sequence[InputFile], store: MemoryStore) -> Result:
        warnings = ViewWarnings(arguments, settings)
        history = History(
            files, store, projects, filters or filters_of(arguments, settings.zone), warnings.plan, warnings.note
        )
        history.lay_open_work_over(open_work)
        result = query(history)
        if not quietly:
            warnings.sum_up()
        return result

    with input_files(paths, may_be_empty=has_archive, quietly=quietly) as files:
        if has_archive:
            try:
                with closing(ArchiveFile(settings.state)) as file:
                    store = ArchiveStore(file, projects, files)
                    if paths or open_work or not store.is_empty():
                        result = run(files, store)
                        store.intake.finish()
                        return result
            except ArchiveError as error:
                if not quietly:
                    warn(f"{error}. Only the agents' own files are read.")
        if not (paths or open_work):
            raise no_history_error(agents)
        return run(files, MemoryStore())


def _open_work(settings: Settings) -> list[Chunk]:
    """Return what live tracing knows of the work that is going on. While there is none, no assembler is loaded."""
    if not any(settings.state.glob("sessions/*.open")):
        return []

    from otel_bridge.worker.preview import open_work

    return list(open_work(settings, time.time_ns()))
