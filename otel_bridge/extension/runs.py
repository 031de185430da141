"""An agent implements `RunSupport` so that `otel-bridge run` can trace it without a change to its settings.

It has two means, and may use either or both: hooks that hold for one run, and finding the sessions of a process that
runs no hooks. Either way, the agent's `Follower` makes the spans.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple, Protocol

from otel_bridge.assembly.assembler import Record

_INTERPRETERS = ("node", "bun")


@dataclass(frozen=True, slots=True)
class AddedArguments:
    """Gives the words that go before the user's own wherever a command is started. The patterns are a shell's."""

    command: str
    words: Sequence[str]
    only_with: Sequence[str] = ("*",)  # One of the user's words must match one of these,
    never_with: Sequence[str] = ()  # and none may match one of these.


@dataclass(frozen=True, slots=True)
class RunHooks:
    """Says how an agent is given our hooks for one run."""

    variables: Mapping[str, str] = field(default_factory=dict)
    arguments: AddedArguments | None = None


@dataclass(slots=True)
class SeenProcess:
    """Describes a process of an agent as it was last seen. It may have ended since."""

    pid: int
    command_line: Sequence[str]
    environment: Mapping[str, str]
    directory: str
    since_ns: int  # It was not there yet at this time.
    open_files: Sequence[str] = ()
    has_ended: bool = False

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home())

    def may_have_written(self, path: Path) -> bool:
        """Say whether a file has changed since the process began."""
        try:
            return path.stat().st_mtime_ns >= self.since_ns
        except OSError:
            return False


class FoundSession(NamedTuple):
    """Stands in for the hook event with which a session would have begun."""

    payload: Record
    # Only the folder and the time speak for it. It is dropped if the agent runs there outside the run too.
    is_guess: bool = False


class SessionFinder(Protocol):
    """Finds the sessions of one process."""

    def look(self) -> Iterable[FoundSession]:
        """Return the sessions that can be seen now, which may repeat. The last call comes after the process's end."""


class RunSupport(Protocol):
    """Tells `otel-bridge run` what is particular to one agent."""

    def prepare(self, folder: Path, environment: Mapping[str, str]) -> RunHooks:
        """Write what the hooks need into the run's folder, which has a launcher as a state folder does."""

    def is_agent(self, program: PurePath) -> bool:
        """Say whether a program is the agent. It is the result of `program_of`."""
        return False

    def finder(self, process: SeenProcess) -> SessionFinder | None:
        """Return the finder for a process of the agent."""
        return None


def program_of(command_line: Sequence[str]) -> PurePath:
    """Return the program that a process runs. For an interpreter of JavaScript, that is its script."""
    words = [PurePath(word) for word in command_line if not word.startswith("-")]
    if len(words) > 1 and words[0].stem in _INTERPRETERS:
        return words[1]
    return words[0] if words else PurePath()
