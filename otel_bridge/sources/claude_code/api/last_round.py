"""The last round of a session is read here from the end of its transcript, however long that is."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.extension.jobs import EndOfInput
from otel_bridge.files.discovery import SUBAGENTS, InputFile
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.pipeline.configuration import options_without_settings
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent, read_hook_event
from otel_bridge.sources.claude_code.files.hook_logs import HookLog
from otel_bridge.sources.claude_code.files.layout import (
    META_SUFFIX,
    Transcript,
    agent_files_beside,
    agent_of,
    describe,
    time_at,
)
from otel_bridge.sources.claude_code.files.session_job import SessionFiles, SessionJob

# bytes; a round with one tool call has 150 kB
_FIRST_TAIL = 512 * 1024
_GROWTH = 4
# In the interactive CLI, the last response reaches the disk up to 0.2 seconds after Stop.
_REPLY_TIMEOUT_SECONDS = 0.5
_POLL_SECONDS = 0.05
_PREVIEW = EndOfInput(now_ns=1, preview=True)  # no timer runs out, and what is open is marked as running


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
    path = os.path.expanduser(event.payload.transcript_path or "")
    main = _file(path) if os.path.isfile(path) else None
    size = _FIRST_TAIL
    while True:
        offset = max(main.size - size, 0) if main else 0
        files = SessionFiles(event.payload.session_id, hooks=HookLog([event]), offset=offset)
        if main is not None:
            since_ns = time_at(path, None, offset) if offset else 0
            files.mains = [Transcript(main, files.id, named_after_session=True)]
            files.agents = _agents(path, files.id, since_ns)
        out = Output()
        for _ in SessionJob([files]).run(out, options_without_settings(Level.FULL), _PREVIEW):
            pass
        rounds = sorted((span for span in out.spans if span.kind == Kind.ROUND), key=lambda span: span.start_ns)
        if rounds and (not offset or _has_a_true_start(rounds, event)):
            root = rounds[-1]
            work = [span for span in out.spans if span.trace_id == root.trace_id or span.end_ns >= root.start_ns]
            return LastRound(root, sorted(work, key=lambda span: span.start_ns))
        if not offset:
            return None
        size *= _GROWTH


def _has_a_true_start(rounds: list[Span], event: HookEvent) -> bool:
    """Read from its middle, a round seems to begin at an injected message, or at a prompt typed while it runs."""
    on_disk = [root.attributes[names.TRIGGER] for root in rounds if root.start_ns < event.time_ns]
    return len(on_disk) > 1 or any(trigger not in ("unknown", "system") for trigger in on_disk)


def _agents(main: str, session_id: str, since_ns: int) -> list[Transcript]:
    """Those written to since then. A long session has hundreds, so the others get no more than a `stat`."""
    own = _recent_files(os.path.join(main.removesuffix(".jsonl"), SUBAGENTS), since_ns)
    beside = (file for path in agent_files_beside(main) if (file := _file(path, since_ns)))
    older = (describe(file, None) for file in beside)
    return [describe(file, None) for file in own] + [each for each in older if each.session_id == session_id]


def _recent_files(folder: str, since_ns: int) -> Iterator[InputFile]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(META_SUFFIX):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _recent_files(entry.path, since_ns)
            elif (file := _file(entry.path, since_ns)) and agent_of(entry.name):
                yield file


def _file(path: str, since_ns: int = 0) -> InputFile | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return InputFile(path, found.st_size, found.st_mtime_ns, True, path) if found.st_mtime_ns >= since_ns else None
