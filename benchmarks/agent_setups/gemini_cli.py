"""The history of Gemini CLI is three recorded rounds, repeated with new ids, new times and longer tool results."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

from benchmarks.agent_setups import AgentSetup, json_lines_loop
from benchmarks.templates import BETWEEN_ROUNDS, FIRST_DAY, SESSION, Filler, Template, make_template, start_of
from tests.sources.gemini_cli.samples import CASES, play

_CASES = ("parallel_tools", "failing_command", "subagent")
_HOOK_CASES = (*_CASES, "parallel_subagents", "permission_prompt", "interrupt")
_SESSION_BYTES = 2.5e6
_SESSIONS_PER_PROJECT = 10
_HEADER_LINES = 3  # These are the header, the session's context, and the update of the header after it.
_RESULT = re.compile(r'\{"functionResponse":\{"id":"([^"]+)","name":"\w+","response":\{"output":"(?!Subagent)')


class _RecordedRound:
    """These are the files of one recording, as templates."""

    def __init__(self, case: str) -> None:
        (main,) = (CASES / case).rglob("session-*")
        lines = main.read_text("utf-8").splitlines(keepends=True)
        self._session = json.loads(lines[0])["sessionId"]
        self.header = self._template_of("".join(lines[:_HEADER_LINES]))
        self.main = self._template_of("".join(lines[_HEADER_LINES:]))
        subagents = main.parent.glob("*/*.jsonl")
        self.agents = [(make_template(path.name), self._template_of(path.read_text("utf-8"))) for path in subagents]
        self.start = start_of(self.main)

    def _template_of(self, text: str) -> Template:
        # A result stands in its call and again in the message to the model, so both get the same padding.
        padded = _RESULT.sub(lambda match: f"{match[0]}@padding{crc32(match[1].encode())}@", text)
        return make_template(padded.replace(self._session, SESSION))


def make_history(home: Path, megabytes: float) -> None:
    recordings = [_RecordedRound(case) for case in _CASES]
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
                if not main.tell():
                    written += main.write(filler.fill(recording.header).encode())
                written += main.write(filler.fill(recording.main).encode())
                for name, content in recording.agents:
                    written += (agents / filler.fill(name)).write_bytes(filler.fill(content).encode())


def hook_line(home: Path) -> str:
    settings = json.loads((home / ".gemini" / "settings.json").read_text())
    return settings["hooks"]["BeforeTool"][0]["hooks"][0]["command"]


def payloads(home: Path) -> Iterator[dict[str, object]]:
    for case in _HOOK_CASES:
        yield from (step.payload for step in play(case, home / ".gemini") if step.payload is not None)


SETUP = AgentSetup("gemini-cli", make_history, json_lines_loop(".gemini"), hook_line, payloads, "/bin/bash")
