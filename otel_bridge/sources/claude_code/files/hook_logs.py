"""Reads hook logs, and puts each session's events in order."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import tzinfo

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import ANY_OBJECT, RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.claude_code.assembly.hook_events import TIME_KEYS, HookEvent, read_hook_event

# Within one round. Events that are not listed come between the results and the stop.
_RANKS = {
    "SessionStart": 0,
    "UserPromptSubmit": 1,
    "PreToolUse": 2,
    "SubagentStart": 2,
    "PermissionRequest": 3,
    "PostToolUse": 4,
    "PostToolUseFailure": 4,
    "Stop": 6,
    "StopFailure": 6,
    "SessionEnd": 7,
}


@dataclass(slots=True)
class HookLog:
    events: list[HookEvent] = field(default_factory=list)
    files: dict[InputFile, None] = field(default_factory=dict)


def read_hook_logs(files: Iterable[InputFile], out: Output, zone: tzinfo | None) -> dict[str, HookLog]:
    """By session id."""
    logs: dict[str, HookLog] = defaultdict(HookLog)
    for file in files:
        for record, line in RecordReader(file.path, ANY_OBJECT, out, file.label).records():
            location = Location(file.label, line)
            try:
                event = read_hook_event(record, location, zone)
            except (ValueError, *REJECTED) as error:
                out.report(Rule.DAMAGED, location, f"the record was left out: {error}")
                continue
            if not event.time_ns:
                for key in TIME_KEYS:
                    out.report_if_unreadable_time(record.get(key), location)
            log = logs[event.payload.session_id]
            log.events.append(event)
            log.files[file] = None
    for log in logs.values():
        _put_in_order(log)
    return logs


def _put_in_order(log: HookLog) -> None:
    if all(event.time_ns for event in log.events):
        log.events.sort(key=lambda event: event.time_ns)
    elif len(log.files) > 1:
        # One file for each kind of event, mostly without times: only the prompt ids say what belongs together.
        log.events.sort(key=lambda event: _RANKS.get(event.payload.hook_event_name, 5))
        rounds = {prompt_id: n for n, prompt_id in enumerate(dict.fromkeys(e.payload.prompt_id for e in log.events))}
        log.events.sort(
            key=lambda e: len(rounds) if e.payload.hook_event_name == "SessionEnd" else rounds[e.payload.prompt_id]
        )
