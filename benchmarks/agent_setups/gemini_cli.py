"""The history of Gemini CLI is three recorded rounds, repeated with new ids, new times and longer texts.

In 39 sessions that three users have published, a round has 12 spans, and what the user is shown of a call takes 6.5 kB,
since an edit holds its whole file twice. So every third prompt is left out, and that display is made longer. The dense
history does neither.
"""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

from benchmarks.agent_setups import AgentSetup, json_lines_loop
from benchmarks.templates import BETWEEN_ROUNDS, FIRST_DAY, SESSION, Filler, Template, make_template, start_of
from benchmarks.working_history import CODE
from tests.sources.gemini_cli.samples import CASES, play

_CASES = ("parallel_tools", "failing_command", "subagent")
_HOOK_CASES = (*_CASES, "parallel_subagents", "permission_prompt", "interrupt")
_IN_CALL_ID = r"(?<=call_)[0-9a-f]{8}"
_SESSION_BYTES = 2.5e6
_SESSIONS_PER_PROJECT = 10
_HEADER_LINES = 3  # These are the header, the session's context, and the update of the header after it.
_PROMPT_LINES = 2  # A prompt is followed by such an update too.
# The scripted model says next to nothing. These are the mean sizes in bytes in 44 files that users have published.
_THOUGHTS = 480
_ANSWER = 340
_DESCRIPTION = 890
_ARGUMENTS = 850
_DISPLAY = 3400  # The padding of a result gives the rest of the 6.5 kB.
_SENTENCE = "I will look at the failing test first, and then at the code that it calls. "


class _RecordedRound:
    """These are the files of one recording, as templates."""

    def __init__(self, case: str, display_bytes: int) -> None:
        self._display_bytes = display_bytes
        (main,) = (CASES / case).rglob("session-*")
        lines = main.read_text("utf-8").splitlines(keepends=True)
        self._session = json.loads(lines[0])["sessionId"]
        self.header = self._template_of("".join(lines[:_HEADER_LINES]))
        self.main = self._template_of("".join(lines[_HEADER_LINES:]))
        self.without_prompt = self._template_of("".join(lines[_HEADER_LINES + _PROMPT_LINES :]))
        subagents = main.parent.glob("*/*.jsonl")
        self.agents = [(make_template(path.name), self._template_of(path.read_text("utf-8"))) for path in subagents]
        self.start = start_of(self.main)

    def _template_of(self, text: str) -> Template:
        records = [_padded(json.loads(line), self._display_bytes) for line in text.splitlines()]
        lines = [f"{json.dumps(record, separators=(',', ':'))}\n" for record in records]
        return make_template("".join(lines).replace(self._session, SESSION), _IN_CALL_ID)


def _padded(record: dict[str, Any], display_bytes: int) -> dict[str, Any]:
    if record.get("model"):
        record["content"] = _prose(_ANSWER)
        record["thoughts"] = [{"subject": "Planning", "description": _prose(_THOUGHTS)}]
    for call in record.get("toolCalls", []):
        call["args"]["description"] = _prose(_ARGUMENTS)
        call["description"] = _prose(_DESCRIPTION)
        _pad_results(call.get("result", []))
        if isinstance(call.get("resultDisplay"), str):
            call["resultDisplay"] += _padding_for(call["id"]) + CODE * (display_bytes // len(CODE))
    if record.get("type") == "user":
        _pad_results(record["content"])
    return record


def _pad_results(parts: list[dict[str, Any]]) -> None:
    for part in parts:
        result = part.get("functionResponse", {})
        if "output" in result.get("response", {}):
            result["response"]["output"] = _padding_for(result["id"]) + result["response"]["output"]


def _padding_for(call_id: str) -> str:
    """A result stands in its call, in what the user saw and in the message to the model, so all get one padding."""
    return f"@padding{crc32(call_id.encode())}@"


def _prose(size: int) -> str:
    return (_SENTENCE * (size // len(_SENTENCE) + 1))[:size]


def make_history(home: Path, megabytes: float) -> None:
    _write_history(home, megabytes, joins_rounds=True, display_bytes=_DISPLAY)


def make_dense_history(home: Path, megabytes: float) -> None:
    _write_history(home, megabytes, joins_rounds=False, display_bytes=0)


def _write_history(home: Path, megabytes: float, *, joins_rounds: bool, display_bytes: int) -> None:
    recordings = [_RecordedRound(case, display_bytes) for case in _CASES]
    chance = random.Random(0)
    rounds = 0
    sessions = 0
    written = 0
    while written < megabytes * 1e6:
        session = f"{sessions:08x}-0000-4000-8000-000000000000"
        project = home / ".gemini" / "tmp" / f"project-{sessions // _SESSIONS_PER_PROJECT}"
        agents = project / "chats" / session
        agents.mkdir(parents=True)
        (project / ".project_root").write_text(f"/home/dev/{project.name}")
        sessions += 1
        end_of_session = min(written + _SESSION_BYTES, megabytes * 1e6)
        with agents.with_name(f"session-2026-01-01T00-00-{session[:8]}.jsonl").open("wb") as main:
            while written < end_of_session:
                rounds += 1
                recording = recordings[rounds % len(recordings)]
                filler = Filler(session, rounds, FIRST_DAY + rounds * BETWEEN_ROUNDS - recording.start, chance)
                is_joined = joins_rounds and main.tell() > 0 and rounds % 3 == 0
                if not main.tell():
                    written += main.write(filler.fill(recording.header).encode())
                written += main.write(filler.fill(recording.without_prompt if is_joined else recording.main).encode())
                for name, content in recording.agents:
                    written += (agents / filler.fill(name)).write_bytes(filler.fill(content).encode())


def hook_line(home: Path) -> str:
    settings = json.loads((home / ".gemini" / "settings.json").read_text())
    return settings["hooks"]["BeforeTool"][0]["hooks"][0]["command"]


def payloads(home: Path) -> Iterator[dict[str, object]]:
    for case in _HOOK_CASES:
        yield from (step.payload for step in play(case, home / ".gemini") if step.payload is not None)


SETUP = AgentSetup(
    "gemini-cli", make_history, json_lines_loop(".gemini"), hook_line, payloads, "/bin/bash", make_dense_history
)
