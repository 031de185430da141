"""This module makes a Claude Code history of any size.

Four recorded rounds are repeated with new ids, new times and longer tool results. Each recording is a template: a list
in which fixed text and slots alternate, as `re.split` gives them.
"""

import json
import math
import os
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

Template = list[str]

_RECORDINGS = Path(__file__).parents[1] / "tests" / "recordings" / "claude-code"
_CASES = ("sequential_tools", "parallel_same_tool", "failing_tool", "subagent")
_FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
_BETWEEN_ROUNDS = timedelta(minutes=5)
_SESSIONS_PER_PROJECT = 10
# The sizes of tool results are log-normal, so most are short and a few are very long.
_MEDIAN_RESULT_BYTES = 1500
_RESULT_SIGMA = 1.2
_LONGEST_RESULT_BYTES = 1e6
_RESULT_LINE = json.dumps('    total = sum(item["price"] for item in basket)  # café\n', ensure_ascii=False).strip('"')

_SESSION = "@session@"
_PADDING = "@padding@"
_SLOT_PATTERNS = (
    r"[0-9a-f]{8}(?=-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12})",  # the start of a UUID
    r"(?:(?<=msg_)|(?<=toolu_)|(?<=req_))[0-9a-f]{8}",  # the start of an id of the API
    r"(?<=\ba)[0-9a-f]{8}(?=[0-9a-f]{8}\b)",  # the start of a subagent's id
    r"\d{4}-\d\d-\d\dT\d\d:\d\d",  # a time, up to its minute
    _SESSION,
    _PADDING,
)
_SLOT = re.compile(f"({'|'.join(_SLOT_PATTERNS)})")


class _RecordedRound:
    """These are the files of one recording, as templates with a slot for all that must differ from copy to copy."""

    def __init__(self, case: str) -> None:
        (main,) = (_RECORDINGS / case).glob("projects/*/*.jsonl")
        self._session = main.stem
        self.main = self._template_of(main)
        # Each subagent's file has a template for its name and one for its content.
        self.agents = [(_SLOT.split(path.name), self._template_of(path)) for path in main.parent.glob("*/subagents/*")]
        first_minute = min(slot for slot in self.main[1::2] if _is_time(slot))
        self.start = datetime.fromisoformat(first_minute).replace(tzinfo=UTC)

    def _template_of(self, path: Path) -> Template:
        text = path.read_text("utf-8").replace(self._session, _SESSION)
        # The recorded model has no price, and pricing is part of what is measured.
        text = text.replace("claude-opus-5-6", "claude-opus-4-5")
        result_start = '"type":"tool_result","content":"'
        return _SLOT.split(text.replace(result_start, result_start + _PADDING))


class _Filler:
    """The filler makes one copy of a round. It gives a slot the same value wherever that slot occurs."""

    def __init__(self, session: str, serial: int, shift: timedelta, chance: random.Random) -> None:
        self._known = {_SESSION: session}
        self._serial = serial
        self._shift = shift
        self._chance = chance

    def fill(self, template: Template) -> str:
        filled = template.copy()
        filled[1::2] = [self._known.get(slot) or self._new_value(slot) for slot in template[1::2]]
        return "".join(filled)

    def _new_value(self, slot: str) -> str:
        if slot == _PADDING:
            size = self._chance.lognormvariate(math.log(_MEDIAN_RESULT_BYTES), _RESULT_SIGMA)
            return _RESULT_LINE * round(min(size, _LONGEST_RESULT_BYTES) / len(_RESULT_LINE))
        if _is_time(slot):
            value = (datetime.fromisoformat(slot) + self._shift).isoformat(timespec="minutes")
        else:
            value = f"{int(slot, 16) ^ self._serial:08x}"
        self._known[slot] = value
        return value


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
                start = _FIRST_DAY + rounds * _BETWEEN_ROUNDS
                filler = _Filler(session, rounds, start - recording.start, chance)
                written += main.write(filler.fill(recording.main).encode())
                # `show` finds the newest files by their modification times.
                modified = (start + _BETWEEN_ROUNDS / 2).timestamp()
                for name, content in recording.agents:
                    path = agents / filler.fill(name)
                    written += path.write_bytes(filler.fill(content).encode())
                    os.utime(path, (modified, modified))
        os.utime(main.name, (modified, modified))
    return rounds


def _is_time(slot: str) -> bool:
    return "T" in slot
