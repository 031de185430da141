"""An agent implements these protocols to be traced while it runs.

The installer, `status` and the worker do all that is the same for every agent, and ask its `Live` for the rest.

- `install` and `uninstall` change a `HookFile`. An agent whose hooks are JSON in the usual shape uses
  `install.json_hooks.JsonHookFile`. An agent with plugins uses `install.plugin_file.PluginFile`.
- An agent whose versions differ in the hooks that they take has a `compatibility`, and lists its `programs`.
- The hook puts each payload into the spool, under the name of its agent.
- The worker has the `Live` identify and redact each event, keeps it in the session's journal, and passes it to the
  session's `Follower`. Journals, timers, the watch on the agent's process and delivery are the worker's business.
  A follower that reads growing files uses `files.tails.Tails`.

A *hook event* is a record with these keys:

- `received_ns` is the time at which the hook began.
- `payload` is the JSON object that the agent gave the hook.
- `traceparent` is present if the hook had that variable.
- `hook` is present for a run of one of the user's own hooks. `hook.runs.read_run` lists its keys.

Inherit from a protocol to get its defaults.
"""

import os
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.fields import text
from otel_bridge.extension.runs import RunSupport
from otel_bridge.extension.versions import AgentProgram, Compatibility
from otel_bridge.privacy.content import ContentPolicy


class InstallLevel(StrEnum):
    """Says which sessions a hook file applies to."""

    USER = "user"
    PROJECT = "project"  # those in the current folder, through a file that the team shares
    LOCAL = "local"  # those in the current folder, through a file that stays out of the repository


class HookCounts(NamedTuple):
    """Counts our own hooks in a file, and the user's hooks that we have wrapped."""

    ours: int = 0
    wrapped: int = 0


class ProvidedHooks(NamedTuple):
    """Names a hook file that an administrator or a plugin has brought."""

    path: Path
    plugin: str = ""  # as the agent names it, if the file belongs to one


class FileEdit(NamedTuple):
    """Gives the new content of a file, or None to delete it."""

    path: Path
    content: bytes | None


class Conflict(NamedTuple):
    """Describes a setting of the agent that gets in the way of tracing."""

    message: str
    stops_tracing: bool
    fixed_by_install: Path | None = None  # the file in which a new `install` puts it right
    prevents_install: bool = False  # our hooks would do harm


class EventIdentity(NamedTuple):
    """Says which session a payload belongs to, and which event it reports."""

    session_id: str
    name: str


class UnusableEvent(ValueError):
    """The input is not an event of this agent. `status` shows the message, so it must quote nothing of the input."""


class HookFile(Protocol):
    """Holds a file of the agent that our hooks go into. It changes only in memory; the installer writes the edits."""

    path: Path

    def count(self) -> HookCounts:
        """Count the hooks as they stand now, after any `add` or `remove`."""

    def add(self, state: Path | None, *, wrap_existing: bool) -> None:
        """Add hooks that run the launcher in the state folder `state`, or bring those that are there up to date.

        With None they name no path of this machine, and find the launcher of whoever runs them.
        """

    def remove(self) -> None:
        """Take our hooks out, and restore the hooks that were wrapped."""

    def edits(self) -> list[FileEdit]:
        """Return what has to be written, which may include other files, such as one that records trust in hooks."""

    def commands(self) -> list[list[str]]:
        """Return the words of each of our hooks, from the interpreter on, so that `status` can check their paths."""

    def fragile_hooks(self) -> int:
        """Count the user's hooks that run through `otel-bridge wrap` and would not run without it."""
        return 0

    def wrappable_hooks(self) -> int:
        """Count the user's hooks that could be wrapped and are not."""
        return 0

    def remark(self) -> str:
        """Return a few words that `status` adds to its count of the hooks, such as how many the agent trusts."""
        return ""

    def events(self) -> list[str]:
        """Return the events that have a hook of ours. Only an agent with `Compatibility.event_since` needs this."""
        return []

    def leave_out(self, events: Sequence[str]) -> None:
        """Take our hooks off these events after `add`, because a version that loads the file does not know them."""
        return


class Follower(Protocol):
    """Turns the hook events and the growing history of one session into spans, which it appends to its `Output`.

    In each step the worker calls `look`, `add` for each new event, `read` if there is anything new, `advance` or
    `close`, and `save`. A follower reads no clock. After a crash a new follower gets the last checkpoint and the
    events since then, and must derive the same span ids again. A span that it repeats is sent only once.
    """

    @property
    def clock_ns(self) -> int:
        """Return the time of the latest record that has been read, or 0."""

    @property
    def deadline_ns(self) -> int | None:
        """Return the time at which `advance` will next finish something, or None if no work is open."""

    def look(self) -> bool:
        """Note how far the history reaches now, and return whether there is more to read.

        This comes before the spool is read, so the hook events of every record in sight are known by `read`.
        """

    def add(self, event: Record) -> bool:
        """Keep a redacted hook event for `read`. Return True if it names a file that `look` has not seen yet."""

    def read(self) -> Iterator[None]:
        """Assemble the events and what `look` saw. Yield now and then, so that the worker can take spans away."""

    def advance(self, now_ns: int) -> None:
        """Finish the work that cannot go on any more at `now_ns`."""

    def close(self, exited_ns: int | None) -> None:
        """Finish all open work, because the agent's process has gone. The session may still be resumed later.

        `exited_ns` is None if the process had gone before the worker saw it.
        """

    def save(self) -> Record | None:
        """Return a checkpoint, or None while work is open.

        It must be JSON and hold no text of the user's. The keys `version`, `session_id`, `process`, `origin` and
        `payload` are the journal's own.
        """

    def open_traces(self) -> dict[str, bytes]:
        """Return the id of each open trace by the value of one of `Live.trace_fields`, for the user's own hooks."""
        return {}


class Live(Protocol):
    """Tells the installer, `status` and the worker what is particular to one agent."""

    name: str  # as in `--agent`, hook lines and `service.name`
    title: str  # as in messages

    # These events begin a session or a round. One that names no process shows that the session has moved to another.
    start_events: tuple[str, ...] = ()
    # The first of these fields that a payload has says which of `Follower.open_traces` it belongs to. A payload with
    # none of them belongs to the trace under the empty key, unless it is one of `start_events`.
    trace_fields: tuple[str, ...] = ()
    # Without this, every version gets every hook, and the agent is never asked for its version.
    compatibility: Compatibility | None = None
    # This clause names the sessions that run no hooks for a reason that `conflicts` cannot see, such as a flag.
    hookless_sessions: str = ""
    # If this clause is set, the hooks in a shared file are never wrapped. It says what harm that would do.
    why_no_shared_wrapping: str = ""

    def hook_paths(self) -> dict[InstallLevel, Path]:
        """Return the usual hook file for each level that the agent has."""

    def provided_hooks(self) -> list[ProvidedHooks]:
        """Return the files beside `hook_paths` from which the agent may load our hooks without an `install`."""
        return []

    def session_variables(self) -> dict[str, str]:
        """Return the variables that the user's or an administrator's settings give to every session of the agent."""
        return {}

    def open_hook_file(self, path: Path) -> HookFile:
        """Read a hook file, which need not exist. Raise BridgeError if it cannot be used."""

    def programs(self) -> list[AgentProgram]:
        """Return the installed copies of the agent. `install.programs.find_programs` finds those of a command."""
        return []

    def is_shared(self, path: Path) -> bool:
        """Say whether other people load the hook file at `path` too, as they do that of any project."""
        paths = self.hook_paths()
        if InstallLevel.PROJECT not in paths or path == paths.get(InstallLevel.USER):
            return False
        return path.match(os.path.relpath(paths[InstallLevel.PROJECT]))

    def identify(self, payload: Record) -> EventIdentity:
        """Name the session and the event, before or after `redact`. Raise UnusableEvent if it is not this agent's."""
        identity = EventIdentity(text(payload, "session_id"), text(payload, "hook_event_name"))
        if not all(identity):
            raise UnusableEvent("no session_id or no hook_event_name")
        return identity

    def working_directory(self, payload: Record) -> str:
        """Return the folder in which the session works, if the payload says. It chooses the session's settings."""
        return text(payload, "cwd")

    def redact(self, event: Record, policy: ContentPolicy) -> Record:
        """Return the hook event with its payload cut down to what spans need, since the journal keeps it on disk.

        The worker redacts the `hook` key itself.
        """

    def follow(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> Follower:
        """Begin to follow a session. If the checkpoint causes an error, the worker asks again without it.

        The worker gets none of the agent's environment variables, so take paths from the payloads.
        """

    def conflicts(self, paths: Sequence[Path]) -> list[Conflict]:
        """Find the settings that get in the way of the hooks in the files at `paths`."""
        return []

    def install_notes(self, path: Path) -> list[str]:
        """Return what the user still has to know or do after `install` has changed the file at `path`."""
        return []

    def run_support(self) -> RunSupport | None:
        """Return what `otel-bridge run` needs to trace the agent where our hooks are not installed."""
        return None

    def is_sdk_child(self, command_line: Sequence[str]) -> bool:
        """Say whether a child of a program that uses the agent's SDK is the agent itself."""
        return False
