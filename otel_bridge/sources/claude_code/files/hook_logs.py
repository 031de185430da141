"""Hook logs are read whole while planning, and each session's events are put in order."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import tzinfo

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.hook_envelopes import TIME_KEYS
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import ANY_OBJECT, RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent, other_sender, read_hook_event

# This is the order of events within one round.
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
_RANK_OF_OTHERS = 5


class HookLog(msgspec.Struct):
    """Holds the hook events of one session, and the files that they came from."""

    events: list[HookEvent] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)


def read_hook_logs(files: Iterable[InputFile], out: Output, zone: tzinfo | None) -> dict[str, HookLog]:
    """Return the log of each session by its id."""
    logs: dict[str, HookLog] = defaultdict(HookLog)
    for file in files:
        for record, line in RecordReader(file.path, ANY_OBJECT, out, file.label).records():
            if sender := other_sender(record):
                out.skipped[f"hook event of {sender}"] += 1
                continue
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
            if not log.files or log.files[-1] is not file:
                log.files.append(file)

    for log in logs.values():
        if all(event.time_ns for event in log.events):
            log.events.sort(key=lambda event: event.time_ns)
        elif len(log.files) > 1:
            _sort_by_round(log.events)
    return logs


def _sort_by_round(events: list[HookEvent]) -> None:
    """Order events without times that were logged to one file for each kind. Only their prompt ids connect them."""
    events.sort(key=lambda event: _RANKS.get(event.payload.hook_event_name, _RANK_OF_OTHERS))
    prompt_ids = dict.fromkeys(event.payload.prompt_id for event in events)
    round_numbers = {prompt_id: number for number, prompt_id in enumerate(prompt_ids)}

    def round_of(event: HookEvent) -> int:
        if event.payload.hook_event_name == "SessionEnd":
            return len(round_numbers)
        return round_numbers[event.payload.prompt_id]

    events.sort(key=round_of)
    for event in events:
        event.is_in_order = False
