"""Reads the last round from the end of a transcript."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import EndOfInput
from otel_bridge.files.discovery import SUBAGENTS, InputFile
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind, Outcome, Span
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
_LAG = 0.5  # seconds. In the interactive CLI, the last response is on disk up to 0.2 s after Stop.
_PREVIEW = EndOfInput(now_ns=1, preview=True)  # no timer runs out, and what is open is marked as running


def last_round(payload: dict[str, Any]) -> tuple[Span | None, list[Span]]:
    """Its root, and all work done since it began, which includes background agents of earlier rounds."""
    event = read_hook_event({"received_ns": time.time_ns(), "payload": payload}, Location("hook", 0), None)
    deadline = time.monotonic() + _LAG
    reply = event.payload.last_assistant_message
    while True:
        root, spans = _read(event)
        lags = (
            event.payload.hook_event_name == "Stop" and reply and root is not None and root.outcome == Outcome.RUNNING
        )
        if not lags or time.monotonic() > deadline:
            return root, spans
        time.sleep(0.05)


def _read(event: HookEvent) -> tuple[Span | None, list[Span]]:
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
        for _ in SessionJob([files]).run(out, Options(Level.FULL, prices=False), _PREVIEW):
            pass
        rounds = sorted((span for span in out.spans if span.kind == Kind.ROUND), key=lambda span: span.start_ns)
        if rounds and (not offset or _has_a_true_start(rounds, event)):
            root = rounds[-1]
            work = [span for span in out.spans if span.trace_id == root.trace_id or span.end_ns >= root.start_ns]
            return root, sorted(work, key=lambda span: span.start_ns)
        if not offset:
            return None, []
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
