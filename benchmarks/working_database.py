"""This module writes OpenCode sessions that are shaped like those of people at work.

The recordings have rounds of five spans and hardly any text. The shares and sizes here were measured on 22 sessions
that two public projects have exported, of versions 1.2 and 1.18: 39 rounds, 523 responses and 718 tool calls in 8.5 MB.
"""

import json
import math
import random
from typing import Any, NamedTuple

from benchmarks.working_history import CODE, COMMANDS, PROSE
from tests.sources.opencode.making import Writer

ROUNDS_PER_SESSION = 1.8

_RESPONSES_PER_ROUND = 13.4
_RESPONSES_BY_CALLS = {1: 325, 2: 66, 3: 31, 4: 19, 5: 7, 6: 7}
_TOOLS = {"read": 255, "bash": 187, "edit": 112, "glob": 92, "exa_web_search_exa": 72}
_SHARE_WITH_REASONING = 0.65
_SHARE_WITH_TEXT = 0.3
_SHARE_WITH_PATCH = 0.2
_SHARE_OF_LONG_CALLS = 0.06  # These take more than a second.
_SHARE_WITH_PICTURE = 0.1
_PICTURE_BYTES = 98_000
_LONGEST_TEXT = 5_000_000


class _Size(NamedTuple):
    """These are the median and the mean of a text's bytes, which are taken to be log-normal."""

    median: float
    mean: float


_PROMPT = _Size(430, 2400)
_DIFFS = _Size(3100, 46_000)
_REASONING = _Size(450, 1950)
_ANSWER = _Size(150, 650)
_INPUT = _Size(100, 480)
_OUTPUT = _Size(1080, 3760)
_METADATA = _Size(470, 2280)


class RoundWriter:
    """Adds rounds to one session."""

    def __init__(self, session: Writer, chance: random.Random) -> None:
        self._session = session
        self._chance = chance
        self._context_tokens = 12_000

    def add_round(self) -> None:
        """Add a prompt, the responses with their tool calls, and a final answer."""
        session = self._session
        prompt = session.prompt(self._text(_PROMPT, PROSE), after=60)
        diffs = [{"file": "store/order.go", "patch": self._text(_DIFFS), "additions": 12, "deletions": 3}]
        session.store.put_message(prompt | {"summary": {"diffs": diffs}}, session.now)
        if self._chance.random() < _SHARE_WITH_PICTURE:
            session.part(prompt, type="file", mime="image/png", url=f"data:image/png;base64,{'A' * _PICTURE_BYTES}")
        for _ in range(round(self._chance.expovariate(1 / (_RESPONSES_PER_ROUND - 1)))):
            (calls,) = self._chance.choices(list(_RESPONSES_BY_CALLS), list(_RESPONSES_BY_CALLS.values()))
            self._add_response(calls)
        self._add_response(0)

    def _add_response(self, calls: int) -> None:
        session = self._session
        chance = self._chance
        places = {"cwd": session.directory, "root": session.directory}
        message = session.begin(modelID="gpt-5.2-codex", providerID="openai", mode="build", path=places)
        if chance.random() < _SHARE_WITH_REASONING:
            self._add_text(message, "reasoning", _REASONING)
        if not calls or chance.random() < _SHARE_WITH_TEXT:
            self._add_text(message, "text", _ANSWER)
        for _ in range(calls):
            self._add_call(message)

        cached = self._context_tokens
        fresh = chance.randrange(200, 4000)
        self._context_tokens += fresh
        tokens = {"input": fresh, "output": chance.randrange(40, 900), "reasoning": chance.randrange(300)}
        total = cached + sum(tokens.values())
        usage = {"total": total, **tokens, "cache": {"read": cached, "write": 0}}
        session.complete(message, "tool-calls" if calls else "stop", usage)
        if chance.random() < _SHARE_WITH_PATCH:
            session.part(message, type="patch", hash=chance.randbytes(20).hex(), files=[self._path()])

    def _add_text(self, message: dict[str, Any], kind: str, size: _Size) -> None:
        time = {"start": self._session.now, "end": self._session.wait(3)}
        self._session.part(message, type=kind, text=self._text(size, PROSE), time=time)

    def _add_call(self, message: dict[str, Any]) -> None:
        session = self._session
        chance = self._chance
        (tool,) = chance.choices(list(_TOOLS), list(_TOOLS.values()))
        arguments = {"description": self._text(_INPUT)}
        metadata: dict[str, Any] = {"preview": self._text(_METADATA), "truncated": False}
        if tool == "bash":
            arguments["command"] = chance.choice(COMMANDS).format(chance.randrange(100))
            metadata["exit"] = int(chance.random() < 0.1)
        else:
            arguments["filePath"] = self._path()
        seconds = 5 if chance.random() < _SHARE_OF_LONG_CALLS else 0.05
        time = {"start": session.wait(0.5), "end": session.wait(seconds)}
        state = {"status": "completed", "input": arguments, "output": self._text(_OUTPUT), "title": tool}
        state |= {"metadata": metadata, "time": time}
        session.part(message, type="tool", tool=tool, callID=f"call_{chance.randbytes(12).hex()}", state=state)

    def _path(self) -> str:
        return f"{self._session.directory}/store/order_{self._chance.randrange(200)}.go"

    def _text(self, size: _Size, line: str = CODE) -> str:
        """Return a text that takes a random number of bytes in JSON."""
        sigma = math.sqrt(2 * math.log(size.mean / size.median))
        wanted = min(self._chance.lognormvariate(math.log(size.median), sigma), _LONGEST_TEXT)
        length = int(wanted * len(line) / len(json.dumps(line)))
        return f"{self._chance.randbytes(3).hex()} {(line * (length // len(line) + 1))[:length]}"
