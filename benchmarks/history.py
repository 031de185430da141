"""This module makes a Claude Code history of any size.

Four recorded rounds are repeated with new ids, new times and longer tool results.
"""

import os
import random
from pathlib import Path

from benchmarks.templates import BETWEEN_ROUNDS, FIRST_DAY, PADDING, SESSION, Filler, Template, make_template, start_of

_RECORDINGS = Path(__file__).parents[1] / "tests" / "recordings" / "claude-code"
_CASES = ("sequential_tools", "parallel_same_tool", "failing_tool", "subagent")
_SESSIONS_PER_PROJECT = 10
_IDS = (
    r"(?:(?<=msg_)|(?<=toolu_)|(?<=req_))[0-9a-f]{8}",  # the start of an id of the API
    r"(?<=\ba)[0-9a-f]{8}(?=[0-9a-f]{8}\b)",  # the start of a subagent's id
)


class _RecordedRound:
    """These are the files of one recording, as templates with a slot for all that must differ from copy to copy."""

    def __init__(self, case: str) -> None:
        (main,) = (_RECORDINGS / case).glob("projects/*/*.jsonl")
        self._session = main.stem
        self.main = self._template_of(main)
        # Each subagent's file has a template for its name and one for its content.
        subagents = main.parent.glob("*/subagents/*")
        self.agents = [(make_template(path.name, *_IDS), self._template_of(path)) for path in subagents]
        self.start = start_of(self.main)

    def _template_of(self, path: Path) -> Template:
        # The total that the CLI states at its exit holds for one round, and not for a session of many.
        lines = [line for line in path.read_text("utf-8").splitlines(keepends=True) if '"cost-state"' not in line]
        text = "".join(lines).replace(self._session, SESSION)
        # The recorded model has no price, and pricing is part of what is measured.
        text = text.replace("claude-opus-5-6", "claude-opus-4-5")
        result_start = '"type":"tool_result","content":"'
        return make_template(text.replace(result_start, result_start + PADDING), *_IDS)


def make_history(folder: Path, megabytes: float, session_megabytes: float = 2.5) -> int:
    """Fill `folder` like `~/.claude/projects`, and return the number of rounds."""
    recordings = [_RecordedRound(case) for case in _CASES]
    chance = random.Random(0)
    rounds = 0
    sessions = 0
    written = 0
    while written < megabytes * 1e6:
        session = f"{sessions:08x}-0000-4000-8000-000000000000"
        project = folder / f"project-{sessions // _SESSIONS_PER_PROJECT}"
        agents = project / session / "subagents"
        agents.mkdir(parents=True)
        sessions += 1
        end_of_session = min(written + session_megabytes * 1e6, megabytes * 1e6)
        with (project / f"{session}.jsonl").open("wb") as main:
            while written < end_of_session:
                rounds += 1
                recording = recordings[rounds % len(recordings)]
                start = FIRST_DAY + rounds * BETWEEN_ROUNDS
                filler = Filler(session, rounds, start - recording.start, chance)
                written += main.write(filler.fill(recording.main).encode())
                # `show` finds the newest files by their modification times.
                modified = (start + BETWEEN_ROUNDS / 2).timestamp()
                for name, content in recording.agents:
                    path = agents / filler.fill(name)
                    written += path.write_bytes(filler.fill(content).encode())
                    os.utime(path, (modified, modified))
        os.utime(main.name, (modified, modified))
    return rounds
