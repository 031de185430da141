"""Logs of hook events are read whole while planning, and each session's events are put in order."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import tzinfo

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import ANY_OBJECT, RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.codex.assembly.hook_events import HookEvent, is_hook_event, read_hook_event


class HookLog(msgspec.Struct):
    """Holds the hook events of one session, and the files that they came from."""

    events: list[HookEvent] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)


def read_hook_logs(files: Iterable[InputFile], out: Output, zone: tzinfo | None) -> dict[str, HookLog]:
    """Return the log of each session by its id."""
    events: dict[str, dict[str, HookEvent]] = defaultdict(dict)  # Each event is kept once, by its description.
    logs: dict[str, HookLog] = defaultdict(HookLog)
    for file in files:
        sessions_of_codex = set()
        for record, line in RecordReader(file.path, ANY_OBJECT, out, file.label).records():
            try:
                event = read_hook_event(record, zone)
            except (ValueError, *REJECTED) as error:
                out.report(Rule.DAMAGED, Location(file.label, line), f"the record was left out: {error}")
                continue
            session_id = event.payload.session_id
            if is_hook_event(record):
                sessions_of_codex.add(session_id)
            if session_id not in sessions_of_codex:
                # Without a rollout's path, the start of a session has no sign of its agent. It makes no span.
                if event.payload.hook_event_name != "SessionStart":
                    out.skipped["hook event of another agent"] += 1
            elif not event.time_ns:
                out.skipped["hook event of Codex without a time"] += 1
            else:
                events[session_id][repr(event)] = event
        for session_id in sessions_of_codex & events.keys():
            logs[session_id].files.append(file)

    for session_id, log in logs.items():
        log.events = sorted(events[session_id].values(), key=lambda event: event.time_ns)
    return logs
