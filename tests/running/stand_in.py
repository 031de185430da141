"""This program stands in for Claude Code, and runs its hooks. Its arguments say what it does, in their order."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.transcripts import Writer

FOLDER = Path.home() / ".claude"


def fire(payload):
    files = [FOLDER / "settings.json", Path(".claude/settings.json")]
    if "--settings" in sys.argv:
        files.append(Path(sys.argv[sys.argv.index("--settings") + 1]))
    for path in filter(Path.exists, [] if "--bare" in sys.argv else files):
        for group in json.loads(path.read_text()).get("hooks", {}).get(payload["hook_event_name"], []):
            for hook in group["hooks"]:
                environment = os.environ | {"CLAUDE_PID": str(os.getpid())}
                subprocess.run(hook["command"], shell=True, input=json.dumps(payload), text=True, env=environment)


def register(writer):
    entry = {"sessionId": writer.session, "startedAt": int(time.time() * 1000)}
    (FOLDER / "sessions").mkdir(exist_ok=True)
    (FOLDER / "sessions" / f"{os.getpid()}.json").write_text(json.dumps(entry))


def main():
    project = "".join(each if each.isalnum() else "-" for each in os.getcwd())
    writer = Writer(FOLDER / "projects" / project, start=None, fire=fire, cwd=os.getcwd())
    for word in sys.argv[1:]:
        if word == "register":
            register(writer)
        elif word == "round":
            writer.round("The secret plan.")
        elif word == "begin":
            writer.prompt()
            writer.start_call()
        elif word.startswith("touch:"):
            Path(word.removeprefix("touch:")).touch()
        elif word.startswith("await:"):
            while not Path(word.removeprefix("await:")).exists():
                time.sleep(0.02)
        elif word == "linger":
            time.sleep(1)  # This is about as long as the real one lives at least.


main()
