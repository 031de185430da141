"""This module runs the real Gemini CLI with an empty environment and a dummy key, against a scripted API."""

import json
import os
import re
import shutil
import subprocess
import threading
from collections import defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.places import program

MODEL = "gemini-2.5-pro"
# These go into the project's file, so the user's holds nothing but what a test has put there.
SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "ide": {"enabled": False, "hasSeenNudge": True},
    "tools": {"useRipgrep": False},
    "telemetry": {"enabled": False},
}
_JOB = re.compile(r"Do the job (\w+)\.")


class Call(NamedTuple):
    """This is a tool call that the model makes."""

    name: str
    arguments: dict


def shell(command):
    return Call("run_shell_command", {"command": command})


def delegate(job):
    """Return a call of a subagent, whose replies the script has under the name `job`."""
    return Call("invoke_agent", {"agent_name": "generalist", "prompt": f"Do the job {job}."})


COMPLETE = Call("complete_task", {"result": {"response": "The job is done."}})


class ScriptedApi(ThreadingHTTPServer):
    """Answers each request of an agent with its next reply: a text, a `Call` or a list of calls."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = defaultdict(deque)
        self.requests = []
        self.numbers = count(1)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    """Request number n is answered with 1000+n input tokens and 10+n output tokens."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "streamGenerateContent" not in self.path:
            self._send(400, "application/json", '{"error": {"code": 400, "message": "This request is not scripted."}}')
            return
        self.server.requests.append(body)
        texts = [part.get("text", "") for turn in body["contents"] for part in turn["parts"]]
        job = _JOB.search(" ".join(texts))
        replies = self.server.replies[job[1] if job else "main"]
        reply = replies.popleft() if replies else "The script has ended."
        number = next(self.server.numbers)
        if isinstance(reply, str):
            parts = [{"text": reply}]
        else:
            calls = [reply] if isinstance(reply, Call) else reply
            parts = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in calls]
        chunk = {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1000 + number, "candidatesTokenCount": 10 + number},
        }
        self._send(200, "text/event-stream", f"data: {json.dumps(chunk)}\r\n\r\n")

    def _send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Gemini:
    """Runs the CLI without a terminal in a scratch home. `command` and `env` serve a caller that starts it itself."""

    def __init__(self, home, project=None):
        self.api = ScriptedApi()
        self.project = project or home / "project"
        self.project.mkdir(exist_ok=True)
        self.log = home / "gemini.log"
        self._processes = []
        (self.project / ".gemini").mkdir(exist_ok=True)
        (self.project / ".gemini" / "settings.json").write_text(json.dumps(SETTINGS))
        self.env = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": f"{Path(shutil.which('node')).parent}{os.pathsep}{os.defpath}",
            "LANG": "C.UTF-8",
            "GEMINI_API_KEY": "dummy-gemini-key",
            "GOOGLE_GEMINI_BASE_URL": self.api.url,
            "GEMINI_CLI_NO_RELAUNCH": "1",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_FORCE_FILE_STORAGE": "true",
            "GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(home / "no-system-settings.json"),
            "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": str(home / "no-system-settings.json"),
        }

    def command(self, prompt, *flags, **replies):
        """Script the replies, under `main` and under the names of jobs, and return the command for one prompt."""
        for agent, steps in replies.items():
            self.api.replies[agent] += steps
        return [str(program("gemini")), "--model", MODEL, "--yolo", *flags, "--prompt", prompt]

    def start(self, prompt, *flags, **replies):
        command = self.command(prompt, *flags, **replies)
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                command, env=self.env, cwd=self.project, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def run(self, prompt, *flags, **replies):
        assert self.start(prompt, *flags, **replies).wait(200) == 0, self.log.read_text()

    def told_to_model(self):
        """Return the results of calls in the latest request."""
        parts = [part for turn in self.api.requests[-1]["contents"] for part in turn["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]

    def kill(self):
        """Send SIGKILL to each CLI that still runs, and then to the commands that it runs."""
        for process in self._processes:
            if process.poll() is not None:
                continue
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            process.wait()
            for child in children:
                with suppress(psutil.Error):
                    child.kill()

    def close(self):
        self.kill()
        self.api.shutdown()
        self.api.server_close()
