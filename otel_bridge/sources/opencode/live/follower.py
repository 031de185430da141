"""This follows one running family of sessions, from the events of the plugin and from the store that they name."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.extension.jobs import RECORDS_PER_STEP
from otel_bridge.extension.live import Follower
from otel_bridge.model.findings import Finding, Location, Rule
from otel_bridge.sources.opencode.assembly.events import PluginEvent
from otel_bridge.sources.opencode.assembly.family import Family
from otel_bridge.sources.opencode.files.database import DatabaseStore
from otel_bridge.sources.opencode.files.paths import database_paths
from otel_bridge.sources.opencode.files.storage import StorageStore
from otel_bridge.sources.opencode.files.store import Member, unsettled_messages


class OpenCodeFollower(Follower):
    """Reads the messages that are not settled, whenever the store has changed."""

    def __init__(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> None:
        self._session_id = session_id
        self._out = out
        self._family = Family(session_id, out, options, has_plugin=True)
        self._place = ("", "")  # the data folder, and the value of OPENCODE_DB
        self._store: DatabaseStore | StorageStore | None = None
        self._seen_version: object = None
        self._events: list[tuple[PluginEvent, str]] = []  # each with its traceparent
        self._reported: set[Finding] = set()
        if checkpoint is not None:
            folder, database = checkpoint["place"]
            self._place = (folder, database)
            self._family.restore(checkpoint["family"])

    @property
    def clock_ns(self) -> int:
        return self._family.clock_ns

    @property
    def deadline_ns(self) -> int | None:
        return self._family.deadline_ns

    def look(self) -> bool:
        # One database holds all sessions, and the work of another must not keep this one from its deadlines.
        try:
            store = self._find_store()
            if store is None:
                return False
            version = store.version()
            if version == self._seen_version:
                return False
            with unsettled_messages(self._family, self._members(), Output()) as messages:
                has_news = any(conversation.is_news(message) for conversation, message in messages)
        except OSError as error:
            self._report_failure(error)
            return False
        self._seen_version = None if has_news else version
        return has_news

    def add(self, event: Record) -> bool:
        plugin_event = msgspec.convert(event["payload"], PluginEvent)
        self._events.append((plugin_event, event.get("traceparent", "")))
        place = (plugin_event.data_folder, plugin_event.database)
        if place == self._place:
            return False
        self._place = place
        self._store = None
        return True

    def read(self) -> Iterator[None]:
        read_out = Output()
        try:
            with unsettled_messages(self._family, self._members(), read_out) as messages:
                self._feed_events()
                for count, (conversation, message) in enumerate(messages, 1):
                    self._family.feed(conversation, message)
                    if count % RECORDS_PER_STEP == 0:
                        yield
        except OSError as error:
            self._report_failure(error)
        self._feed_events()
        # Old versions write a file in place, so one that seems damaged may only be half written.
        if isinstance(self._store, DatabaseStore):
            for finding in read_out.findings:
                self._report_once(finding)

    def advance(self, now_ns: int) -> None:
        self._family.advance(now_ns)

    def close(self, exited_ns: int | None) -> None:
        self._family.close(exited_ns or 0)

    def save(self) -> Record | None:
        family = self._family.save()
        return None if family is None else {"place": self._place, "family": family}

    def _feed_events(self) -> None:
        for event, traceparent in sorted(self._events, key=lambda item: item[0].time_ms):
            self._family.feed_event(event, traceparent)
        self._events = []

    def _find_store(self) -> DatabaseStore | StorageStore | None:
        """Return the store that has this session. A plugin cannot tell which one its OpenCode uses."""
        folder, chosen = self._place
        if self._store is not None or not folder:
            return self._store
        databases = [str(path) for path in database_paths(Path(folder), chosen) if path.is_file()]
        stores: list[DatabaseStore | StorageStore] = [DatabaseStore(path, path) for path in databases]
        for store in [*stores, StorageStore(str(Path(folder, "storage")))]:
            try:
                if store.family(self._session_id):
                    self._store = store
                    return store
            except OSError as error:
                self._report_failure(error, store.label)
        return None

    def _members(self) -> list[Member]:
        store = self._find_store()
        if store is None:
            return []
        return [Member(session, store, store.label) for session in store.family(self._session_id)]

    def _report_failure(self, error: OSError, label: str = "") -> None:
        location = Location(label or (self._store.label if self._store else self._place[0]), 0)
        self._report_once(Finding(Rule.DAMAGED, location, f"cannot be read: {error.strerror or error}"))

    def _report_once(self, finding: Finding) -> None:
        if finding not in self._reported:
            self._reported.add(finding)
            self._out.findings.append(finding)
