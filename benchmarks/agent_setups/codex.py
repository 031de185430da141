"""Codex's history is four recorded rounds, repeated with new ids, new times and longer tool results."""

import json
import random
import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import count
from pathlib import Path

from benchmarks.agent_setups import AgentSetup, json_lines_loop
from benchmarks.templates import BETWEEN_ROUNDS, FIRST_DAY, SESSION, Filler, Template, make_template, start_of
from tests.sources.codex.samples import CODEX, player_of

_CASES = ("failing_command", "parallel_tools", "code_mode", "subagents_v1")
_SESSION_BYTES = 2.5e6
_PLAYS = 4  # of one recording, to have some hundreds of events
_IDS = (r"(?:(?<=call_)|(?<=resp_))[0-9a-f]{8}",)
_EPOCH_MS = re.compile(r'(?<=_at_ms":)\d+')


class _RecordedRound:
    """These are the files of one recording, as templates."""

    def __init__(self, case: str) -> None:
        main, *agents = sorted((CODEX / case).rglob("rollout-*"))
        header, _, work = main.read_text("utf-8").partition("\n")
        self._session = json.loads(header)["payload"]["id"]
        self.header = self._template_of(f"{header}\n")
        self.main = self._template_of(work)
        self.agents = [(make_template(path.name), self._template_of(path.read_text("utf-8"))) for path in agents]
        self.start = start_of(self.main)

    def _template_of(self, text: str) -> Template:
        # The recorded model has no price, and pricing is part of what is measured.
        text = text.replace(self._session, SESSION).replace("gpt-6.2-sol", "gpt-5.5")
        # Codex writes the result of a command twice: in its item and in its output.
        for start in ('"aggregated_output":"', "Output:\\n"):
            first, *rest = text.split(start)
            text = first + "".join(f"{start}@padding{number}@{piece}" for number, piece in enumerate(rest))
        return make_template(text, *_IDS)


def make_history(home: Path, megabytes: float) -> None:
    recordings = [_RecordedRound(case) for case in _CASES]
    chance = random.Random(0)
    rounds = 0
    written = 0
    for number in count():
        if written >= megabytes * 1e6:
            return
        session = f"{number:08x}-0000-7000-8000-000000000000"
        begun = FIRST_DAY + rounds * BETWEEN_ROUNDS
        day = home / ".codex" / "sessions" / f"{begun:%Y/%m/%d}"
        day.mkdir(parents=True, exist_ok=True)
        end_of_session = min(written + _SESSION_BYTES, megabytes * 1e6)
        with (day / f"rollout-{begun:%Y-%m-%dT%H-%M-%S}-{session}.jsonl").open("wb") as main:
            while written < end_of_session:
                rounds += 1
                recording = recordings[rounds % len(recordings)]
                shift = FIRST_DAY + rounds * BETWEEN_ROUNDS - recording.start
                filler = Filler(session, rounds, shift, chance)
                if not main.tell():
                    written += main.write(filler.fill(recording.header).encode())
                written += main.write(_shifted(filler.fill(recording.main), shift))
                for name, content in recording.agents:
                    written += (day / filler.fill(name)).write_bytes(_shifted(filler.fill(content), shift))


def _shifted(text: str, shift: timedelta) -> bytes:
    """Move the times that are written as numbers."""
    shift_ms = shift // timedelta(milliseconds=1)
    return _EPOCH_MS.sub(lambda match: str(int(match[0]) + shift_ms), text).encode()


def _hook_line(home: Path) -> str:
    hooks = json.loads((home / ".codex" / "hooks.json").read_text())["hooks"]
    return hooks["Stop"][0]["hooks"][0]["command"]


def _payloads(home: Path) -> Iterator[dict[str, object]]:
    for number in range(_PLAYS):
        for step in player_of(CODEX / "subagents_v1")(home / f"codex-{number}"):
            if step.payload is not None:
                yield step.payload


SETUP = AgentSetup("codex", make_history, json_lines_loop(".codex/sessions"), _hook_line, _payloads, "/bin/bash")
