"""This module runs the real OpenCode with an empty environment, a scratch home, a dummy key and a scripted model."""

import json
import os
import subprocess
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from tests.support.agent_programs import write_program
from tests.support.places import program
from tests.support.running import free_port, wait_for

API_KEY = "dummy-key-of-the-model"
VERSIONS = {"opencode": "1.19.5", "opencode-1.1.53": "1.1.53"}
_SWITCHES = "AUTOUPDATE SHARE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS CLAUDE_CODE EXTERNAL_SKILLS EMBEDDED_WEB_UI FFF"


def bash(command):
    """Return a reply that calls the tool `bash`."""
    return "bash", {"command": command, "description": "Run a command"}


def task(prompt):
    """Return a reply that starts a subagent."""
    return "task", {"description": "A job", "subagent_type": "general", "prompt": prompt}


class OpenCode:
    """This is the CLI in a scratch home, with a Chat Completions API on loopback. Change `env` and `config` freely."""

    def __init__(self, home, name="opencode"):
        self.program = program(name)
        self.project = home / "project"
        self.log = home / "opencode.log"
        self.url = ""
        self._processes = []
        self._api = ThreadingHTTPServer(("127.0.0.1", 0), _Model)
        self._api.scripts = {}
        self._api.handle_error = lambda *_: None
        threading.Thread(target=self._api.serve_forever, args=(0.02,), daemon=True).start()

        for folder in (self.project, home / "tmp"):
            folder.mkdir(exist_ok=True)
        _prevent_downloads(home, VERSIONS[name])
        self.env = {
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "PATH": f"{os.defpath}:{home / 'bin'}",
            "PWD": str(self.project),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "MOCK_API_KEY": API_KEY,
            **{f"OPENCODE_DISABLE_{switch}": "1" for switch in _SWITCHES.split()},
        }
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"http://127.0.0.1:{self._api.server_port}/v1", "apiKey": API_KEY},
            "models": {"mock-model": {"tool_call": True, "limit": {"context": 200_000, "output": 8000}}},
        }
        self.config = {
            "autoupdate": False,
            "share": "disabled",
            "lsp": False,
            "formatter": False,
            "model": "mock/mock-model",
            "small_model": "mock/mock-model",
            "enabled_providers": ["mock"],
            "provider": {"mock": provider},
            "permission": {"bash": {"*": "allow", "mkdir *": "ask"}, "webfetch": "deny"},
        }

    def script(self, cue, *replies):
        """Set the replies to the prompt that holds `cue`. Each is a text, a tool call, or the status of a failure."""
        self._api.scripts[cue] = list(replies)
        return cue

    def environment(self):
        """Return all variables that the CLI is to be started with."""
        return self.env | {"OPENCODE_CONFIG_CONTENT": json.dumps(self.config)}

    def start(self, *arguments):
        """Start the CLI, and return its process."""
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command = [self.program, *arguments]
            process = subprocess.Popen(command, env=self.environment(), cwd=self.project, **streams)
        self._processes.append(process)
        return process

    def run(self, prompt, *flags):
        """Run one round to its end."""
        assert self.start("run", prompt, *flags).wait(240) == 0, self.log.read_text()

    def serve(self):
        """Start the server that the terminal interface talks to, and return its process."""
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        process = self.start("serve", "--hostname", "127.0.0.1", "--port", str(port))
        wait_for(lambda: f"listening on {self.url}" in self.log.read_text(), 120, "the server's start")
        return process

    def ask_server(self, path, body=None):
        """Return the server's answer to a GET, or with a body to a POST."""
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=240) as response:
            return json.loads(response.read() or "null")

    def kill(self, process):
        """Kill the CLI, and then the commands that it has started."""
        if process.poll() is not None:
            return
        commands = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.wait()
        for command in commands:
            with suppress(psutil.Error):
                command.kill()

    def close(self):
        for process in self._processes:
            self.kill(process)
        self._api.shutdown()
        self._api.server_close()


def _prevent_downloads(home, version):
    """Make ripgrep and the plugin package look installed, since no switch keeps OpenCode from fetching them."""
    write_program(home / "bin" / "rg", "exit 1")
    folder = home / ".config" / "opencode"
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    package = {"dependencies": {"@opencode-ai/plugin": version}}
    (folder / "package.json").write_text(json.dumps(package))
    (folder / "package-lock.json").write_text(json.dumps({"packages": {"": package}}))


class _Model(BaseHTTPRequestHandler):
    """This handler answers the Chat Completions API from the scripts."""

    def do_POST(self):
        reply = self._next_reply(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if isinstance(reply, int):
            self.send_response(reply)
            self.send_header("retry-after-ms", "100")
            self.end_headers()
            self.wfile.write(b'{"error": {"message": "Scripted failure."}}')
            return

        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if isinstance(reply, str):
            self._send({"role": "assistant", "content": reply})
        else:
            name, arguments = reply
            call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function"}
            self._send({"tool_calls": [call | {"function": {"name": name, "arguments": json.dumps(arguments)}}]})
        usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}
        self._send({}, "stop" if isinstance(reply, str) else "tool_calls", usage=usage)
        self.wfile.write(b"data: [DONE]\n\n")

    def _next_reply(self, request):
        # The CLI's own requests, such as that for a title, offer no tools and must not use up a reply.
        if request.get("tools"):
            prompt = [str(message["content"]) for message in request["messages"] if message["role"] == "user"][-1]
            for cue, replies in self.server.scripts.items():
                if replies and cue in prompt:
                    return replies.pop(0)
        return "OK."

    def _send(self, delta, finish_reason=None, **fields):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        chunk = {"id": "response", "object": "chat.completion.chunk", "choices": [choice], **fields}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass
