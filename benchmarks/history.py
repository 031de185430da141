"""Makes a Claude Code history of any size: four recorded rounds, repeated with new ids and times and longer results."""

import json
import math
import os
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

_RECORDINGS = Path(__file__).parents[1] / "tests" / "recordings" / "claude-code"
_CASES = ("sequential_tools", "parallel_same_tool", "failing_tool", "subagent")
_FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
_BETWEEN_ROUNDS = timedelta(minutes=5)
_MEDIAN_RESULT = 1500  # bytes
_SESSIONS_PER_PROJECT = 10
_PADDING = "@padding@"
_SLOT = re.compile(
    r"([0-9a-f]{8}(?=-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12})|(?:(?<=msg_)|(?<=toolu_)|(?<=req_))[0-9a-f]{8}"
    rf"|(?<=\ba)[0-9a-f]{{8}}(?=[0-9a-f]{{8}}\b)|\d{{4}}-\d\d-\d\dT\d\d:\d\d|@session@|{_PADDING})"
)
_SOURCE_LINE = json.dumps('    total = sum(item["price"] for item in basket)  # café\n', ensure_ascii=False)[1:-1]


class _Round:
    """The files of one recording, cut at everything that must differ from copy to copy."""

    def __init__(self, case: str) -> None:
        (main,) = (_RECORDINGS / case).glob("projects/*/*.jsonl")
        self._session = main.stem
        self.main = self._cut(main)
        self.agents = [(_SLOT.split(path.name), self._cut(path)) for path in main.parent.glob("*/subagents/*")]
        self.first_minute = min(part for part in self.main[1::2] if "T" in part)

    def _cut(self, path: Path) -> list[str]:
        text = path.read_text("utf-8").replace(self._session, "@session@")
        text = text.replace("claude-opus-5-6", "claude-opus-4-5")  # which has a price
        return _SLOT.split(re.sub(r'("type":"tool_result","content":")', rf"\1{_PADDING}", text))


def make_history(folder: Path, megabytes: float, session_megabytes: float = 2.5) -> int:
    """Fills `folder` like `~/.claude/projects`. Returns the number of rounds."""
    rounds = [_Round(case) for case in _CASES]
    chance = random.Random(0)
    count = written = sessions = 0
    while written < megabytes * 1e6:
        session = f"{sessions:08x}-0000-4000-8000-000000000000"
        project = folder / f"project-{sessions // _SESSIONS_PER_PROJECT}"
        agents = project / session / "subagents"
        agents.mkdir(parents=True)
        sessions = sessions + 1
        full = min(written + session_megabytes * 1e6, megabytes * 1e6)
        with (project / f"{session}.jsonl").open("wb") as main:
            while written < full:
                count += 1
                copy = rounds[count % len(rounds)]
                start = _FIRST_DAY + count * _BETWEEN_ROUNDS
                fill = _Filler(session, count, copy.first_minute, start, chance)
                written += main.write(fill(copy.main).encode())
                ended = (start + _BETWEEN_ROUNDS / 2).timestamp()
                for name, parts in copy.agents:
                    written += (agents / fill(name)).write_bytes(fill(parts).encode())
                    os.utime(agents / fill(name), (ended, ended))
        os.utime(main.name, (ended, ended))
    return count


class _Filler:
    def __init__(self, session: str, count: int, first_minute: str, start: datetime, chance: random.Random) -> None:
        self._known = {"@session@": session}
        self._count = count
        self._chance = chance
        self._shift = start - datetime.fromisoformat(first_minute).replace(tzinfo=UTC)

    def __call__(self, parts: list[str]) -> str:
        filled = parts.copy()
        filled[1::2] = [self._known.get(slot) or self._new(slot) for slot in parts[1::2]]
        return "".join(filled)

    def _new(self, slot: str) -> str:
        if slot == _PADDING:
            size = min(self._chance.lognormvariate(math.log(_MEDIAN_RESULT), 1.2), 1e6)
            return _SOURCE_LINE * round(size / len(_SOURCE_LINE))
        if "T" in slot:
            value = (datetime.fromisoformat(slot) + self._shift).isoformat(timespec="minutes")
        else:
            value = f"{int(slot, 16) ^ self._count:08x}"
        self._known[slot] = value
        return value
