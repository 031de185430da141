"""The last round of a session is read here from the end of its transcript, however long that is."""

import os
import time
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.extension.jobs import PREVIEW_WITHOUT_TIMEOUTS
from otel_bridge.files.discovery import InputFile, file_at
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.pipeline.configuration import options_without_settings
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent, read_hook_event
from otel_bridge.sources.claude_code.files.ends import growing_ends
from otel_bridge.sources.claude_code.files.hook_logs import HookLog
from otel_bridge.sources.claude_code.files.layout import Transcript, describe
from otel_bridge.sources.claude_code.files.paths import agent_files_beside, find_agent_files
from otel_bridge.sources.claude_code.files.session_job import SessionJob
from otel_bridge.sources.claude_code.files.session_reader import SessionInput

_REPLY_TIMEOUT_SECONDS = 0.5  # In the interactive CLI, the last response is on disk up to 0.2 s after Stop.
_POLL_SECONDS = 0.05


class LastRound(NamedTuple):
    """`spans` holds all work done since the round began, which includes background agents of earlier rounds."""

    root: Span
    spans: list[Span]


def read_last_round(payload: dict[str, Any]) -> LastRound | None:
    """Return the round that the hook with this payload fires in, or None before the first prompt."""
    event = read_hook_event({"received_ns": time.time_ns(), "payload": payload}, Location("hook", 0), None)
    expects_reply = event.payload.hook_event_name == "Stop" and bool(event.payload.last_assistant_message)
    deadline = time.monotonic() + _REPLY_TIMEOUT_SECONDS
    while True:
        last_round = _find_last_round(event)
        is_running = last_round is not None and last_round.root.outcome == Outcome.RUNNING
        if not (expects_reply and is_running) or time.monotonic() > deadline:
            return last_round
        time.sleep(_POLL_SECONDS)


def _find_last_round(event: HookEvent) -> LastRound | None:
    """Read ever longer ends of the transcript, until one holds the start of the last round."""
    main = file_at(os.path.expanduser(event.payload.transcript_path or ""))
    if main is None:
        return _last_round_among(_assemble(SessionInput(event.payload.session_id, hooks=HookLog([event]))))

    for offset, since_ns in growing_ends(main):
        spans = _assemble(_session_input(event, main, offset, since_ns))
        if offset == 0 or _holds_start_of_last_round(spans, event):
            return _last_round_among(spans)
    return None


def _session_input(event: HookEvent, main: InputFile, offset: int, since_ns: int) -> SessionInput:
    """Return the end of the transcript from `offset`, the subagent files that belong to it, and the hook's event."""
    session_id = event.payload.session_id
    in_own_folder = _describe_recent(find_agent_files(main.path), since_ns)
    beside = _describe_recent(agent_files_beside(main.path), since_ns)
    return SessionInput(
        session_id,
        mains=[Transcript(main, session_id, named_after_session=True)],
        agents=in_own_folder + [agent for agent in beside if agent.session_id == session_id],
        hooks=HookLog([event]),
        offset=offset,
    )


def _describe_recent(paths: list[str], since_ns: int) -> list[Transcript]:
    """Describe the files that have been written to since then. A long session has hundreds of older ones."""
    transcripts = []
    for path in paths:
        file = file_at(path)
        if file is not None and file.modified_ns >= since_ns:
            transcripts.append(describe(file, None))
    return transcripts


def _assemble(session: SessionInput) -> list[Span]:
    """Return the spans with all their content, in the order of their starts. Open work is marked as running."""
    out = Output()
    steps = SessionJob([session]).run(out, options_without_settings(Level.FULL), PREVIEW_WITHOUT_TIMEOUTS)
    for _ in steps:  # A job works only while it is iterated.
        pass
    return sorted(out.spans, key=lambda span: span.start_ns)


def _holds_start_of_last_round(spans: list[Span], event: HookEvent) -> bool:
    """Return whether the last round began in the end of the file that gave these spans.

    Read from its middle, a round seems to begin at an injected message, or at a prompt typed while it runs.
    """
    rounds_on_disk = [span for span in spans if span.kind == Kind.ROUND and span.start_ns < event.time_ns]
    if len(rounds_on_disk) > 1:
        return True
    return any(root.attributes[names.TRIGGER] not in ("unknown", "system") for root in rounds_on_disk)


def _last_round_among(spans: list[Span]) -> LastRound | None:
    roots = [span for span in spans if span.kind == Kind.ROUND]
    if not roots:
        return None

    root = roots[-1]
    work = [span for span in spans if span.trace_id == root.trace_id or span.end_ns >= root.start_ns]
    return LastRound(root, work)
