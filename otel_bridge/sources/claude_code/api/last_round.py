"""The last round of a session is read here from the end of its transcript, however long that is."""

import os
import time
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.extension.jobs import PREVIEW_WITHOUT_TIMEOUTS
from otel_bridge.files.discovery import file_at
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.pipeline.configuration import options_without_settings
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent, read_hook_event
from otel_bridge.sources.claude_code.files.ends import growing_ends
from otel_bridge.sources.claude_code.files.hook_logs import HookLog
from otel_bridge.sources.claude_code.files.layout import (
    Transcript,
    describe,
)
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
        last_round = _read(event)
        is_running = last_round is not None and last_round.root.outcome == Outcome.RUNNING
        if not (expects_reply and is_running) or time.monotonic() > deadline:
            return last_round
        time.sleep(_POLL_SECONDS)


def _read(event: HookEvent) -> LastRound | None:
    main = file_at(os.path.expanduser(event.payload.transcript_path or ""))
    for offset, since_ns in growing_ends(main) if main else [(0, 0)]:
        session = SessionInput(event.payload.session_id, hooks=HookLog([event]), offset=offset)
        if main is not None:
            session.mains = [Transcript(main, session.id, named_after_session=True)]
            session.agents = _agents(main.path, session.id, since_ns)
        out = Output()
        for _ in SessionJob([session]).run(out, options_without_settings(Level.FULL), PREVIEW_WITHOUT_TIMEOUTS):
            pass
        rounds = sorted((span for span in out.spans if span.kind == Kind.ROUND), key=lambda span: span.start_ns)
        if rounds and (not offset or _has_a_true_start(rounds, event)):
            root = rounds[-1]
            work = [span for span in out.spans if span.trace_id == root.trace_id or span.end_ns >= root.start_ns]
            return LastRound(root, sorted(work, key=lambda span: span.start_ns))
    return None


def _has_a_true_start(rounds: list[Span], event: HookEvent) -> bool:
    """Say whether the last round began in this end of the file.

    Read from its middle, a round seems to begin at an injected message, or at a prompt typed while it runs.
    """
    on_disk = [root.attributes[names.TRIGGER] for root in rounds if root.start_ns < event.time_ns]
    return len(on_disk) > 1 or any(trigger not in ("unknown", "system") for trigger in on_disk)


def _agents(main: str, session_id: str, since_ns: int) -> list[Transcript]:
    """Describe the subagent files that were written to since then. A long session has hundreds of older ones."""
    own = _describe_recent(find_agent_files(main), since_ns)
    beside = _describe_recent(agent_files_beside(main), since_ns)
    return own + [agent for agent in beside if agent.session_id == session_id]


def _describe_recent(paths: list[str], since_ns: int) -> list[Transcript]:
    files = [file_at(path) for path in paths]
    return [describe(file, None) for file in files if file is not None and file.modified_ns >= since_ns]
