"""This module runs the real Claude Code CLI with an empty environment, a scratch home and a scripted model."""

import json
import os
import re
import shutil
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.places import program
from tests.support.running import wait_for

COMPACT = "summary of the conversation"  # the cue of the CLI's own request for a compaction
_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


@dataclass
class Say:
    """This is one reply of the scripted model."""

    text: str
    tools: list = field(default_factory=list)  # (name, input)
    cache_read: int = 1000
    usage: dict = field(default_factory=dict)  # further fields of the response's usage


def bash(command):
    """Return a call of the Bash tool, for `Say.tools`."""
    return "Bash", {"command": command, "description": "Run a command"}


def agent(prompt, background=False):
    """Return a call that starts a subagent, for `Say.tools`."""
    return "Agent", {
        "description": prompt,
        "prompt": prompt,
        "subagent_type": "general-purpose",
        "run_in_background": background,
    }


class Terminal:
    """This is the terminal in which the CLI runs."""

    def __init__(self, device):
        self._device = device
        self._drawn = bytearray()

    def text(self):
        """Return all that the CLI has drawn so far."""
        self._drawn.extend(self._device.read() or b"")
        # The CLI moves the cursor where a space would be.
        return " ".join(_ESCAPE.sub(" ", self._drawn.decode(errors="replace")).split())

    def wait_for(self, *texts):
        """Return all that the CLI has drawn when one of these texts appears."""
        wait_for(lambda: any(expected in self.text() for expected in texts), 90, f"one of {texts} on the screen")
        return self.text()

    def press(self, keys):
        self._device.write(keys.encode())


class Claude:
    """This is the CLI in a scratch home, with a dummy key and a Messages API on loopback."""

    def __init__(self, home, name="claude"):
        self.name = name  # among the real programs
        self.project = home / "project"
        config = home / ".claude"
        scratch = home / "tmp"
        for folder in (self.project, config, scratch):
            folder.mkdir(exist_ok=True)
        self.scripts = {}
        self.requests = []
        self._processes = []
        self._api = ThreadingHTTPServer(("127.0.0.1", 0), _Model)
        self._api.scripts = self.scripts
        self._api.requests = self.requests
        self._api.lock = threading.Lock()
        self._api.handle_error = lambda *_: None
        threading.Thread(target=self._api.serve_forever, args=(0.02,), daemon=True).start()
        self.env = {
            "PATH": os.defpath,
            "HOME": str(home),
            "CLAUDE_CONFIG_DIR": str(config),
            "SHELL": "/bin/bash",
            "TMPDIR": str(scratch),
            "CLAUDE_CODE_TMPDIR": str(scratch),
            "XDG_RUNTIME_DIR": str(scratch),
            "LANG": "C.UTF-8",
            "ANTHROPIC_API_KEY": "dummy-key",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self._api.server_port}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        self.settings = config / "settings.json"
        allowed = ["Bash(echo *)", "Bash(sleep *)", "Bash(cat *)", "Bash(rm *)", "Read", "Agent"]
        self.settings.write_text(json.dumps({"permissions": {"defaultMode": "default", "allow": allowed}}, indent=2))
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy-key"], "rejected": []},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (config / ".claude.json").write_text(json.dumps(answers))
        if program(name).resolve().suffix == ".js":
            self.env["PATH"] += os.pathsep + os.path.dirname(shutil.which("node"))

    def script(self, cue, *replies):
        """Set the replies to requests that hold the text `cue`. A request gets the next reply of its newest cue."""
        self.scripts[cue] = list(replies)
        return cue

    def add_hook(self, event, **hook):
        settings = json.loads(self.settings.read_text())
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [{"type": "command", **hook}]})
        self.settings.write_text(json.dumps(settings, indent=2))

    def start(self, prompt, *flags):
        """Start the CLI in print mode, and return its process."""
        process = subprocess.Popen(
            [program(self.name), "-p", prompt, *flags],
            env=self.env,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    def run(self, prompt, *flags):
        """Run the CLI in print mode to its end, and return what it printed."""
        return self.start(prompt, *flags).communicate(timeout=120)[0].decode()

    def first_screen(self, *texts):
        """Start the CLI in a terminal, and return all that it has drawn when one of these texts appears."""
        with self.terminal() as terminal:
            return terminal.wait_for(*texts)

    @contextmanager
    def terminal(self, *arguments):
        """Start the CLI in a terminal, and yield that."""
        ours, theirs = os.openpty()
        os.set_blocking(ours, False)
        process = subprocess.Popen(
            [program(self.name), *arguments],
            env=self.env | {"TERM": "xterm-256color"},
            cwd=self.project,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        self._processes.append(process)
        os.close(theirs)
        with open(ours, "r+b", buffering=0) as device:
            yield Terminal(device)

    def tool_results(self):
        """Return the content of each tool result in the conversation, as the model last read it."""
        messages = [request for request in self.requests if request.get("tools")][-1]["messages"]
        blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self._api.shutdown()
        self._api.server_close()


class _Model(BaseHTTPRequestHandler):
    """This handler answers the Messages API from the scripts."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.path.startswith("/v1/messages") or "count_tokens" in self.path:
            self._begin("application/json")
            self.wfile.write(b'{"input_tokens": 100}')
            return
        with self.server.lock:
            self.server.requests.append(request)
            reply = self._next_reply(request)
        time.sleep(0.1)  # so that a model call has a duration
        self._begin("text/event-stream")
        usage = {"input_tokens": 100, "cache_read_input_tokens": reply.cache_read, "output_tokens": 50} | reply.usage
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request["model"]}
        self._send("message_start", message=message | {"content": [], "usage": usage | {"output_tokens": 1}})
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text})]
        for name, arguments in reply.tools:
            call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": {}}
            blocks.append((call, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
        for index, (block, delta) in enumerate(blocks):
            self._send("content_block_start", index=index, content_block=block)
            self._send("content_block_delta", index=index, delta=delta)
            self._send("content_block_stop", index=index)
        self._send("message_delta", delta={"stop_reason": "tool_use" if reply.tools else "end_turn"}, usage=usage)
        self._send("message_stop")

    def _next_reply(self, request):
        scripts = self.server.scripts
        texts = [_text(message) for message in request["messages"] if message["role"] != "assistant"]
        if scripts.get(COMPACT) and all(cue in "".join(texts[-2:]) for cue in (COMPACT, "<summary>")):
            return scripts[COMPACT].pop(0)
        # The CLI's own requests, such as that for a title, offer no tools and must not use up a reply.
        if not request.get("tools"):
            return Say("OK.")
        for text in reversed(texts):
            cues = [cue for cue, replies in scripts.items() if replies and cue in text and cue != COMPACT]
            if cues:
                return scripts[max(cues, key=text.rfind)].pop(0)
        return Say("OK.")

    def _begin(self, kind):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("request-id", f"req_{uuid.uuid4().hex}")
        self.end_headers()

    def _send(self, kind, **data):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())

    def log_message(self, *_):
        pass


def _text(message):
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)
