"""A `Source` tells the rest of the program about one kind of input. Generic code knows nothing else about it.

Every command loads every source's description, so the module that holds one imports its assembler only inside the
methods that need it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from datetime import tzinfo
    from pathlib import Path

    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.extension.live import Live
    from otel_bridge.files.discovery import InputFile


class RecognisedFile(NamedTuple):
    """This file is in one of a source's formats."""

    file: "InputFile"
    format: str
    first: dict[str, Any]  # the record that it was recognised by, without its lists; empty if its path was enough


class Source(ABC):
    """A source recognises its files and plans jobs for them. An agent also has a history and live tracing."""

    name: str  # as in `--agent` and hook lines; for an agent it is also the `service.name`
    title: str  # as in messages
    formats: tuple[str, ...]  # as in `--format`
    is_agent: bool = False  # whether `--agent` accepts the name
    # People load some files of variables themselves too, such as `.env`. An agent that reads one lists here what it
    # sets in its children. Its `folder_variables` then apply only to its own sessions, and where one of these is set.
    marker_variables: tuple[str, ...] = ()

    @abstractmethod
    def format_of_record(self, record: dict[str, Any]) -> str | None:
        """Name the format of a file that has this JSON object among its first, or return None if it is not ours."""

    @abstractmethod
    def plan(self, files: Sequence[RecognisedFile], out: "Output", zone: "tzinfo | None") -> Sequence["Job"]:
        """Sort files into independent jobs, ideally one for each session. Report bad input to `out`."""

    def format_of_path(self, path: str) -> str | None:
        """Name the format of a file or an entry before it is read as JSON. This is the way in for a database."""
        return None

    def entries(self, file: "InputFile") -> Sequence["InputFile"] | None:
        """Return what stands for this file from now on, or None if its own size and time tell when it has changed.

        A database gives one entry for each session, from `InputFile.with_entry`. Only the sessions that have changed
        are then read again, also while the changes are in a write-ahead log. This is asked of every file, so go by the
        path before opening one.
        """
        return None

    def format_of_empty_file(self, path: str) -> str | None:
        """Name the format of a file without records, if a file beside it gives that a meaning."""
        return None

    def with_mapping(self, path: str) -> "Source | None":
        """Return a source that reads files as the mapping of `--mapping` says, if this one takes mappings."""
        return None

    def skips(self, path: str) -> bool:
        """Say whether the source keeps this file or folder among its logs for another purpose."""
        return False

    def read_with(self, path: str) -> Sequence[str]:
        """Return the files and folders that are read too if the user names this file. They need not exist."""
        return ()

    def companions(self, path: str) -> Sequence[str]:
        """Return the paths of files that only describe this one, and are no logs themselves. They need not exist."""
        return ()

    def group_of(self, path: str) -> str | None:
        """Name a group of files that no job reaches beyond, going by the path alone.

        In a large history, `show` plans only the groups that were written to last.
        """
        return None

    def history(self) -> list["Path"]:
        """Return the files and folders in which the agent keeps its history. They need not exist."""
        return []

    def folder_variables(self, folder: "Path") -> dict[str, str]:
        """Return the variables that the agent takes from files in this project folder, and passes on to its hooks.

        Anyone can send you a repository, so these are kept from setting an endpoint or raising the content level.
        """
        return {}

    def live(self) -> "Live | None":
        """Return what the installer and the worker need to trace the agent while it runs."""
        return None
