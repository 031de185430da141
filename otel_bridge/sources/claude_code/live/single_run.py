"""This traces Claude Code for `otel-bridge run`.

The hooks come through `--settings`. A plugin could come through a variable, but Claude Code refuses to start with one
where an organisation has set `disableSideloadFlags`, and that cannot be known beforehand.

With `--bare` it runs no hooks. It still writes its transcript, and names its session in `sessions/PID.json` until it
exits.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

from otel_bridge.assembly.fields import int64, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.extension.runs import AddedArguments, FoundSession, RunHooks, RunSupport, SeenProcess, SessionFinder
from otel_bridge.install.hook_lines import our_hook
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.claude_code.files.paths import UUID
from otel_bridge.sources.claude_code.live.hooks import COMPATIBILITY, EVENTS, HOOK_STYLE

_PROGRAM = re.compile(r"(?:^|/)(?:claude(?:-[\d.]+|\.exe)?|claude/versions/[^/]+|claude-(?:code|agent-sdk)/cli\.js)$")


class ClaudeCodeRun(RunSupport):
    """Gives our hooks to Claude Code in print mode, and finds the sessions of any other process of it."""

    def prepare(self, folder: Path, environment: Mapping[str, str]) -> RunHooks:
        unknown = COMPATIBILITY.unknown_events(COMPATIBILITY.assumed)
        groups = [{"hooks": [our_hook(folder, HOOK_STYLE)]}]
        settings = folder / "claude-code.json"
        settings.write_text(json.dumps({"hooks": {event: groups for event in EVENTS if event not in unknown}}))
        # It takes only one `--settings`, and its subcommands take none.
        arguments = AddedArguments(
            "claude", ["--settings", str(settings)], only_with=("-p", "--print"), never_with=("--settings*",)
        )
        return RunHooks(arguments=arguments)

    def is_agent(self, program: PurePath) -> bool:
        return _PROGRAM.search(program.as_posix()) is not None

    def finder(self, process: SeenProcess) -> SessionFinder:
        return _Finder(process)


class _Finder(SessionFinder):
    def __init__(self, process: SeenProcess) -> None:
        self._process = process
        chosen = process.environment.get("CLAUDE_CONFIG_DIR")
        self._folder = Path(process.directory, chosen) if chosen else process.home / ".claude"
        self._has_named_a_session = False
        self._awaited: set[str] = set()  # These sessions have no transcript yet.
        self._found: set[str] = set()

    def look(self) -> Iterator[FoundSession]:
        self._read_registration()
        for session_id in self._awaited - self._found:
            for transcript in self._folder.glob(f"projects/*/{session_id}.jsonl"):
                self._found.add(session_id)
                yield self._session(transcript, is_guess=False)
        if self._process.has_ended and not self._has_named_a_session:
            yield from self._guess()

    def _read_registration(self) -> None:
        try:
            entry = load((self._folder / "sessions" / f"{self._process.pid}.json").read_bytes())
        except OSError:
            return
        # A killed process leaves its file, and in a container the next one often has the same id.
        if not isinstance(entry, dict) or (int64(entry, "startedAt") or 0) * MILLISECOND < self._process.since_ns:
            return
        if UUID.fullmatch(text(entry, "sessionId")):
            self._has_named_a_session = True
            self._awaited.add(entry["sessionId"])

    def _guess(self) -> Iterator[FoundSession]:
        """Go by the folder, for a process that ended between two looks or is of a version that names no session."""
        project = re.sub(r"[^A-Za-z0-9]", "-", self._process.directory)
        for transcript in self._folder.glob(f"projects/{project}/*.jsonl"):
            if UUID.fullmatch(transcript.stem) and self._process.may_have_written(transcript):
                yield self._session(transcript, is_guess=True)

    def _session(self, transcript: Path, *, is_guess: bool) -> FoundSession:
        payload = {
            "hook_event_name": "SessionStart",
            "session_id": transcript.stem,
            "transcript_path": str(transcript),
            "cwd": self._process.directory,
        }
        return FoundSession(payload, is_guess)
