"""This module puts the records of a session's files and its hook events into one stream, in the order of time."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.extension.jobs import RECORDS_PER_STEP
from otel_bridge.files.merging import Stream, merged
from otel_bridge.files.opening import open_utf8
from otel_bridge.files.records import RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.times import parse_time
from otel_bridge.sources.gemini_cli.assembly.hook_events import HookEvent
from otel_bridge.sources.gemini_cli.assembly.records import RECORD_DECODER, ChatRecord
from otel_bridge.sources.gemini_cli.assembly.session import GeminiSession

# This has the time at which a record was written, the record, its own time, its place, and the id of its subagent.
Item = tuple[int, ChatRecord | HookEvent, int, Location, str]
NumberedRecords = Iterable[tuple[ChatRecord, int]]

_NO_LOCATION = Location("hook", 0)
_EARLIER_THAN_RECORDS = ("BeforeAgent", "BeforeTool", "AfterTool", "Notification")


def is_document(path: str) -> bool:
    """Say whether a file is one JSON document, which older versions write anew at each change."""
    return path.endswith(".json")


def read_document(path: str) -> ChatRecord | None:
    """Decode a whole document at once, or return None. It can be larger than the limit for a record."""
    with suppress(OSError, EOFError, zlib.error, *REJECTED), open_utf8(path) as stream:
        data = stream.read()
        if not data.isascii():
            data.decode()  # msgspec does not notice a bad byte in a field that it leaves undecoded.
        return RECORD_DECODER.decode(data)
    return None


def read_records(path: str, label: str, out: Output) -> Iterator[tuple[ChatRecord, int]]:
    """Yield the records of a file with their lines."""
    if is_document(label) and (document := read_document(path)):
        yield document, 0
    else:
        yield from RecordReader(path, RECORD_DECODER, out, label).records()


def record_items(records: NumberedRecords, label: str, agent_id: str, out: Output) -> Iterator[Item]:
    """Yield an item for each record, and for each message of a document. One without a time gets that before it."""
    written_ns = 0
    timestamp = ""
    time_ns = 0
    follows_message = False
    for record, line in records:
        if not record.type and not record.messages:
            # A third of all lines only repeat the time of the message before them.
            if not follows_message or record.update is None or record.update.messages:
                yield written_ns, record, 0, Location(label, line), agent_id
            follows_message = False
            continue
        follows_message = True
        location = Location(label, line)
        for message in record.messages or (record,):
            if message.timestamp != timestamp:
                timestamp = message.timestamp
                time_ns = parse_time(timestamp) or 0
            if not (time_ns and message.id):
                out.report(Rule.DAMAGED, location, "a message has no id or no time in ISO 8601, and was left out")
                continue
            written_ns = time_ns
            if message.tool_calls and message.tool_calls[-1].has_ended:
                ended_ns = parse_time(message.tool_calls[-1].timestamp) or 0
                if ended_ns > time_ns:
                    written_ns = ended_ns
            yield written_ns, message, time_ns, location, agent_id


def feed(
    session: GeminiSession,
    main: Iterator[Item],
    subagents: list[tuple[int, Iterator[Item]]],
    events: Iterable[HookEvent],
) -> Iterator[None]:
    """Feed a session, and yield now and then. Each subagent's items come with a time before which there is none."""
    # On a tie, a call's hooks and its subagent come before the record that ends the call.
    in_order = sorted(events, key=lambda event: event.time_ns)
    early = [event for event in in_order if event.name in _EARLIER_THAN_RECORDS]
    late = [event for event in in_order if event.name not in _EARLIER_THAN_RECORDS]
    streams = [Stream(0, 0, _event_items(early))]
    for rank, (start_ns, items) in enumerate(subagents, 1):
        streams.append(Stream(start_ns, rank, items))
    streams.append(Stream(0, len(streams), main))
    streams.append(Stream(0, len(streams), _event_items(late)))

    for count, (written_ns, record, time_ns, location, agent_id) in enumerate(merged(streams), 1):
        if isinstance(record, ChatRecord):
            session.feed(record, time_ns, written_ns, location, agent_id)
        else:
            session.feed_hook(record)
        if count % RECORDS_PER_STEP == 0:
            yield


def _event_items(events: list[HookEvent]) -> Iterator[Item]:
    for event in events:
        yield event.time_ns, event, 0, _NO_LOCATION, ""
