"""This follows one running session of Gemini CLI, from its hook events and its growing files."""

import os
from collections.abc import Iterator
from itertools import chain

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.fields import text
from otel_bridge.extension.live import Follower
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.tails import Growth, Tails
from otel_bridge.sources.gemini_cli.assembly.hook_events import HookEvent, read_hook_event
from otel_bridge.sources.gemini_cli.assembly.records import RECORD_DECODER
from otel_bridge.sources.gemini_cli.assembly.session import GeminiSession
from otel_bridge.sources.gemini_cli.files.headers import read_header
from otel_bridge.sources.gemini_cli.files.paths import agent_id_of, subagents_folder
from otel_bridge.sources.gemini_cli.files.streams import Item, NumberedRecords, feed, is_document, record_items
from otel_bridge.sources.gemini_cli.live.documents import Documents

# These end a round, so all that was written before them must be in sight.
_ENDING_EVENTS = ("AfterAgent", "SessionEnd")


class GeminiFollower(Follower):
    """Feeds a session's assembler. Without the session's file there is no span, since hook events have no ids."""

    def __init__(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> None:
        self._session_id = session_id
        self._out = out
        self._session = GeminiSession(session_id, out, options)
        self._main_paths: list[str] = []
        self._tails = Tails()
        self._documents = Documents()
        self._events: list[HookEvent] = []
        self._changed: list[Growth | InputFile] = []
        if checkpoint is not None:
            self._session.restore(checkpoint["session"])
            self._main_paths = [str(path) for path in checkpoint["paths"]]
            self._tails = Tails(checkpoint["positions"])
            self._documents = Documents(checkpoint["documents"])

    @property
    def clock_ns(self) -> int:
        return self._session.clock_ns

    @property
    def deadline_ns(self) -> int | None:
        return self._session.deadline_ns

    def look(self) -> bool:
        # The main files come first, so that a subagent's last record is in sight if the end of its call is.
        self._changed = []
        for path in chain(self._main_paths, self._subagent_paths()):
            self._changed += self._documents.look([path]) if is_document(path) else self._tails.look([(path, path)])
        return bool(self._changed)

    def add(self, event: Record) -> bool:
        hook_event = read_hook_event(event)
        self._events.append(hook_event)
        path = text(event["payload"], "transcript_path")
        # On a resume, the first event names a new file that the CLI then abandons.
        if path and path not in self._main_paths and hook_event.name != "SessionStart":
            self._main_paths.append(path)
            return True
        return hook_event.name in _ENDING_EVENTS

    def read(self) -> Iterator[None]:
        main: list[Iterator[Item]] = []
        subagents = []
        for change in self._changed:
            if change.path in self._main_paths:
                main.append(record_items(self._records(change), change.path, "", self._out))
            else:
                items = record_items(self._records(change), change.path, agent_id_of(change.path), self._out)
                subagents.append((read_header(change.path).start_ns, items))
        events = self._events
        self._events = []
        self._changed = []
        yield from feed(self._session, chain(*main), subagents, events)

    def advance(self, now_ns: int) -> None:
        self._session.advance(now_ns)

    def close(self, exited_ns: int | None) -> None:
        self._session.close(exited_ns)

    def save(self) -> Record | None:
        session = self._session.save()
        if session is None:
            return None
        return {
            "session": session,
            "paths": self._main_paths,
            "positions": self._tails.save(),
            "documents": self._documents.save(),
        }

    def open_traces(self) -> dict[str, bytes]:
        run = self._session.open_round
        return {} if run is None else {"": run.trace_id}

    def _records(self, change: Growth | InputFile) -> NumberedRecords:
        if isinstance(change, Growth):
            return self._tails.records(change, RECORD_DECODER, self._out)
        return self._documents.records(change)

    def _subagent_paths(self) -> Iterator[str]:
        if not self._main_paths:
            return
        folder = subagents_folder(self._main_paths[-1], self._session_id)
        try:
            names = sorted(os.listdir(folder))
        except (OSError, ValueError):
            return
        for name in names:
            if name.endswith((".json", ".jsonl")):
                yield os.path.join(folder, name)
