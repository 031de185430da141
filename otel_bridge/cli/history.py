"""The views open the history here: the archive with the agents' files, or only the paths that the user named."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from otel_bridge.archive.database import ArchiveError, ArchiveFile
from otel_bridge.archive.store import ArchiveStore, MemoryStore
from otel_bridge.cli.arguments import flags_of, trusted_environment
from otel_bridge.cli.filters import filters_of
from otel_bridge.cli.input_files import chosen_agents, input_files, plan_jobs
from otel_bridge.cli.messages import InputWarnings, warn
from otel_bridge.files.discovery import InputFile
from otel_bridge.reading.history import History
from otel_bridge.reading.inputs import history_paths, no_history_error
from otel_bridge.settings.by_directory import SettingsByDirectory
from otel_bridge.settings.load import Settings

if TYPE_CHECKING:
    from otel_bridge.extension.jobs import Job

Result = TypeVar("Result")


def uses_archive(arguments: Namespace) -> bool:
    """Say whether the command reads the archive. One that is given paths reads only those."""
    is_given_input = arguments.paths or arguments.format or arguments.mapping
    return not is_given_input and settings_by_directory(arguments).uses_archive()


def settings_by_directory(arguments: Namespace) -> SettingsByDirectory:
    """Return the settings of each project, from which a view takes a session's masks and prices."""
    return SettingsByDirectory(trusted_environment(), flags_of(arguments), is_local_input=bool(arguments.paths))


def with_history(arguments: Namespace, settings: Settings, query: Callable[[History], Result]) -> Result:
    """Return what `query` finds in the history. If the archive fails, `query` is called again on the files alone."""
    agents = chosen_agents(arguments)
    paths = arguments.paths or history_paths(agents)
    projects = settings_by_directory(arguments)
    has_archive = uses_archive(arguments)
    with input_files(paths, may_be_empty=has_archive) as files:
        if has_archive:
            try:
                with closing(ArchiveFile(settings.state)) as file:
                    store = ArchiveStore(file, projects, files)
                    if paths or not store.is_empty():
                        result = _run(query, files, store, arguments, projects)
                        store.intake.finish()
                        return result
            except ArchiveError as error:
                warn(f"{error}. Only the agents' own files are read.")
        if not paths:
            raise no_history_error(agents)
        return _run(query, files, MemoryStore(), arguments, projects)


def _run(
    query: Callable[[History], Result],
    files: Sequence[InputFile],
    store: MemoryStore,
    arguments: Namespace,
    projects: SettingsByDirectory,
) -> Result:
    settings = projects.here
    warnings = InputWarnings()

    def plan(group: Sequence[InputFile]) -> list["Job"]:
        planned = plan_jobs(group, arguments, settings)
        warnings.note(planned.out)
        return planned.jobs

    result = query(History(files, store, projects, filters_of(arguments, settings.zone), plan, warnings.note))
    warnings.sum_up()
    return result
