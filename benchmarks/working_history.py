"""This module writes a Claude Code history that is shaped like those of people at work.

The recordings of `history` have short rounds and many small rows. The shares and sizes here were measured on 150 MB of
public transcripts of versions 2.1.x: 109 sessions with 762 rounds, 41,000 lines and 20,000 spans. Tool results are 62 %
of those bytes, since a row holds its result twice, and the progress rows of subagents are 14 %.
"""

import json
import math
import os
import random
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

_MODEL = "claude-opus-4-5-20251101"
_PROJECTS = 12
_DAYS = 28  # The history ends a day ago, and is young enough to keep its summaries in the archive.
_SESSION_BYTES = 1_400_000
_CALLS_PER_ROUND = 10.8
_TOOLS = {"Bash": 29, "Read": 24, "Edit": 22, "Grep": 13, "TaskUpdate": 9, "Task": 1}
_SUBAGENT_CALLS = 15
CODE = '\tif err := store.Save(ctx, "order", total); err != nil {\n\t\treturn fmt.Errorf("save: %w", err)\n\t}\n'
PROSE = "The test fails because the total is rounded before the discount is applied, so I will change the order. "
COMMANDS = (
    "go test ./... -run TestOrder{}",
    "git diff --stat HEAD~{}",
    "mise run lint 2>&1 | tail -{}",
    "ls -la cmd/{}",
)

Row = dict[str, Any]


class SessionWriter:
    """Appends rounds to the transcript of one session."""

    def __init__(self, folder: Path, start: float, chance: random.Random) -> None:
        self._chance = chance
        self._session = self._uuid()
        self._directory = f"/home/dev/{folder.name}"
        self._now = start
        self._parent: str | None = None
        self._context_tokens = 20_000
        self._rows: list[Row] = []
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{self._session}.jsonl"

    def add_round(self) -> int:
        """Append a whole round, and return its size."""
        self._rows.append({"type": "file-history-snapshot", "messageId": self._uuid(), "snapshot": self._text(600)})
        self._add("user", 60, message={"role": "user", "content": self._text(200, PROSE)}, permissionMode="default")
        for _ in range(int(self._chance.expovariate(1 / _CALLS_PER_ROUND) + 0.5)):
            self._add_call()
        self._add_response([{"type": "text", "text": self._text(400, PROSE)}])
        self._add("progress", 0.01, data=_hook_progress("Stop"), toolUseID=self._uuid())
        hooks = [{"command": "scripts/after-stop.sh"}]
        self._add("system", 0.3, subtype="stop_hook_summary", hookCount=1, hookInfos=hooks, hookErrors=[])
        self._add("system", 0.01, subtype="turn_duration", durationMs=60_000)

        lines = [json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in self._rows]
        self._rows = []
        with self.path.open("ab") as file:
            size = file.write("".join(lines).encode())
        os.utime(self.path, (self._now, self._now))
        return size

    def _add_call(self) -> None:
        chance = self._chance
        (tool,) = chance.choices(list(_TOOLS), list(_TOOLS.values()))
        call = self._tool_use(tool)
        blocks: list[Row] = []
        if chance.random() < 0.45:
            blocks.append({"type": "thinking", "thinking": self._text(350, PROSE), "signature": self._id("", 600)})
        if chance.random() < 0.4:
            blocks.append({"type": "text", "text": self._text(120, PROSE)})
        self._add_response([*blocks, call])

        about_call = {"toolUseID": call["id"], "parentToolUseID": call["id"]}
        if tool == "Bash":
            for second in range(int(chance.expovariate(1 / 3))):
                output = self._text(60)
                data = {"type": "bash_progress", "output": output, "fullOutput": output, "elapsedTimeSeconds": second}
                self._add("progress", 1, data=data, **about_call)
        elif tool == "Task":
            self._add_subagent_progress(about_call)
        if chance.random() < 0.37:
            self._add("progress", 0.01, data=_hook_progress("PostToolUse"), **about_call)
        message, result = self._result(call)
        self._add("user", chance.expovariate(2), message=message, toolUseResult=result)

    def _add_subagent_progress(self, about_call: Row) -> None:
        agent = {"type": "agent_progress", "agentId": self._id("a", 6), "prompt": self._text(900, PROSE)}
        for _ in range(_SUBAGENT_CALLS):
            call = self._tool_use("Read")
            message, result = self._result(call)
            for row in (
                {"type": "assistant", "message": self._message([call])},
                {"type": "user", "message": message, "toolUseResult": result},
            ):
                row |= {"uuid": self._uuid(), "timestamp": self._timestamp()}
                self._add("progress", 1, data=agent | {"message": row}, **about_call)

    def _add_response(self, blocks: list[Row]) -> None:
        """Write a row for each block, as the CLI does."""
        message = self._message([])
        request_id = self._id("req_011C", 20)
        for block in blocks:
            self._add("assistant", 2, message=message | {"content": [block]}, requestId=request_id)

    def _message(self, blocks: list[Row]) -> Row:
        written = self._chance.randrange(200, 3000)
        usage = {
            "input_tokens": 3,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": self._context_tokens,
            "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": written},
            "output_tokens": self._chance.randrange(20, 900),
            "service_tier": "standard",
        }
        self._context_tokens = self._context_tokens + written if self._context_tokens < 160_000 else 20_000
        head = {"model": _MODEL, "id": self._id("msg_01", 22), "type": "message", "role": "assistant"}
        return head | {"content": blocks, "stop_reason": None, "stop_sequence": None, "usage": usage}

    def _tool_use(self, tool: str) -> Row:
        number = self._chance.randrange(1000)
        path = f"{self._directory}/cmd/shop/order_{number}.go"
        arguments: Row = {"file_path": path}
        if tool == "Bash":
            arguments = {"command": self._chance.choice(COMMANDS).format(number), "description": "Check the change"}
        elif tool == "Edit":
            arguments |= {"old_string": self._text(300), "new_string": self._text(450)}
        elif tool == "Grep":
            arguments = {"pattern": f"func Order{number}", "path": self._directory}
        elif tool == "Task":
            arguments = {"description": "Explore", "prompt": self._text(900, PROSE), "subagent_type": "Explore"}
        elif tool == "TaskUpdate":
            arguments = {"taskId": str(number), "status": "completed"}
        return {"type": "tool_use", "id": self._id("toolu_01", 22), "name": tool, "input": arguments}

    def _result(self, call: Row) -> tuple[Row, Row]:
        """Return the message with a call's result, and the longer copy that the CLI keeps beside it."""
        if call["name"] == "Read":
            code = self._text(3300)
            content = code.replace("\n", "\n    12→")
            result: Row = {"type": "text", "file": {"filePath": call["input"]["file_path"], "content": code}}
        elif call["name"] == "Edit":
            content = "The file has been updated successfully."
            result = call["input"] | {"originalFile": self._text(14_000), "structuredPatch": [self._text(700)]}
        else:
            content = self._text(350)
            result = {"stdout": content, "stderr": "", "interrupted": False}
        block = {"tool_use_id": call["id"], "type": "tool_result", "content": content}
        if call["name"] == "Bash" and self._chance.random() < 0.1:
            block |= {"content": f"Exit code 1\n{content}", "is_error": True}
        return {"role": "user", "content": [block]}, result

    def _add(self, kind: str, seconds_later: float, **fields: Any) -> None:
        self._now += seconds_later
        row = {
            "parentUuid": self._parent,
            "isSidechain": False,
            "userType": "external",
            "cwd": self._directory,
            "sessionId": self._session,
            "version": "2.1.34",
            "gitBranch": "main",
            "slug": "quiet-humming-lantern",
            "type": kind,
        }
        self._parent = self._uuid()
        self._rows.append(row | fields | {"uuid": self._parent, "timestamp": self._timestamp()})

    def _timestamp(self) -> str:
        return datetime.fromtimestamp(self._now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def _text(self, median_size: int, line: str = CODE) -> str:
        """Return text of a log-normal size, so that most are short and a few are very long."""
        size = int(min(self._chance.lognormvariate(math.log(median_size), 1), 200_000))
        return f"{self._id('', 6)} {(line * (size // len(line) + 1))[:size]}"

    def _uuid(self) -> str:
        return str(uuid.UUID(int=self._chance.getrandbits(128), version=4))

    def _id(self, prefix: str, length: int) -> str:
        return prefix + self._chance.randbytes(length // 2).hex()


def make_working_history(folder: Path, megabytes: float) -> SessionWriter:
    """Fill `folder` like `~/.claude/projects`, and return the writer of its latest session."""
    chance = random.Random(0)
    first_start = time.time() - (_DAYS + 1) * 86_400
    written = 0
    while True:
        start = first_start + _DAYS * 86_400 * written / (megabytes * 1e6)
        session = SessionWriter(folder / f"project-{chance.randrange(_PROJECTS)}", start, chance)
        end_of_session = written + chance.expovariate(1 / _SESSION_BYTES)
        while written < end_of_session:
            written += session.add_round()
        if written >= megabytes * 1e6:
            return session


def _hook_progress(event: str) -> Row:
    return {"type": "hook_progress", "hookEvent": event, "hookName": event, "command": "scripts/after-stop.sh"}
