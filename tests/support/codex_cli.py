"""This module runs the real Codex CLI against a scripted Responses API on loopback.

The CLI gets an empty environment, a scratch home and a dummy key. Its settings go on the command line, so the files in
its home are only what the test and `install` have put there.
"""

import json
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import psutil
import tomlkit

from tests.support.places import program

MODEL = "gpt-5.5"
CODE_MODE_MODEL = "gpt-6.2-sol"  # It calls its tools from scripts, and has the newer tools for subagents.
_ONLINE_FEATURES = (
    "apps plugins remote_plugin plugin_sharing tool_suggest api_key_model_discovery skill_mcp_dependency_install "
    "daemon_auto_start daemon_updates in_app_updates image_generation browser_use computer_use workspace_dependencies "
    "memories"
)


@dataclass
class Reply:
    """This is the model's answer to one request. Each call is the fields of an output item."""

    text: str = ""
    calls: list = field(default_factory=list)


def shell(command):
    arguments = {"cmd": command, "yield_time_ms": 30_000}
    return {"type": "function_call", "name": "exec_command", "arguments": json.dumps(arguments)}


def shell_from_script(command):
    return {
        "type": "custom_tool_call",
        "name": "exec",
        "input": f"await tools.exec_command({shell(command)['arguments']})",
    }


def agent_tool(name, **arguments):
    return {"type": "function_call", "namespace": "collaboration", "name": name, "arguments": json.dumps(arguments)}


class ScriptedApi(ThreadingHTTPServer):
    """Answers the root thread from `main`, and any subagent from `subagent`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.main = []
        self.subagent = []
        self.requests = []
        self.input_tokens = []  # These were served.
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        api = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        script = api.subagent if self.headers.get("x-codex-parent-thread-id") else api.main
        if self.path != "/v1/responses" or not script:
            self.send_error(400)
            return
        api.requests.append(body)
        reply = script.pop(0)
        tokens = 10_000 + len(api.requests)
        api.input_tokens.append(tokens)

        items = [call | {"call_id": f"call_{uuid4().hex}"} for call in reply.calls]
        if reply.text:
            content = [{"type": "output_text", "text": reply.text}]
            items.insert(0, {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": content})
        response = {"id": f"resp_{uuid4().hex}", "model": body["model"]}
        usage = {"input_tokens": tokens, "output_tokens": 50, "total_tokens": tokens + 50}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self._send("response.created", response=response)
        for item in items:
            self._send("response.output_item.done", item=item)
        self._send("response.completed", response=response | {"usage": usage})

    def _send(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


class Codex:
    """Runs the CLI in `home/project`, with `home/.codex` as its own folder."""

    def __init__(self, home):
        self.api = ScriptedApi()
        self.project = home / "project"
        self.folder = home / ".codex"
        self.folder.mkdir(exist_ok=True)
        self.project.mkdir(exist_ok=True)
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "MOCK_KEY": "dummy-key",
        }
        self.settings = {
            "model": MODEL,
            "model_provider": "mock",
            "model_providers.mock.name": "mock",
            "model_providers.mock.base_url": f"{self.api.url}/v1",
            "model_providers.mock.env_key": "MOCK_KEY",
            "model_providers.mock.wire_api": "responses",
            "chatgpt_base_url": f"{self.api.url}/unused",
            "openai_base_url": f"{self.api.url}/unused",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "otel.exporter": "none",
            "otel.trace_exporter": "none",
            "otel.metrics_exporter": "none",
            "web_search": "disabled",
            "cli_auth_credentials_store": "file",
            "mcp_oauth_credentials_store": "file",
            "sandbox_mode": "danger-full-access",
            "allow_login_shell": False,
        } | {f"features.{name}": False for name in _ONLINE_FEATURES.split()}
        self._processes = []

    def command(self, *arguments):
        """Return the words that run the CLI with its settings. They need `env`."""
        settings = [word for key, value in self.settings.items() for word in ("-c", f"{key}={json.dumps(value)}")]
        return [str(program("codex").resolve()), *settings, *arguments]

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            self.command(*arguments), cwd=self.project, env=self.env, stdin=stdin, stdout=pipe, stderr=pipe, text=True
        )
        self._processes.append(process)
        return process

    def start_exec(self, *arguments):
        return self.start("exec", "--json", "--skip-git-repo-check", *arguments)

    def exec(self, *arguments):
        """Run one round to its end, and return its output."""
        process = self.start_exec(*arguments)
        output, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
        return output

    def hooks(self):
        """Return the hooks as Codex lists them, each with its key, its hash and its `trustStatus`."""
        server = self.start("app-server", stdin=subprocess.PIPE)
        client = {"clientInfo": {"name": "test", "version": "1"}, "capabilities": {"experimentalApi": True}}
        _ask(server, 1, "initialize", client)
        print(json.dumps({"method": "initialized"}), file=server.stdin, flush=True)
        (listed,) = _ask(server, 2, "hooks/list", {"cwds": [str(self.project)]})["data"]
        self.kill(server)
        assert listed["errors"] == []
        self.warnings = listed["warnings"]
        return listed["hooks"]

    def trust_hooks(self):
        """Do what a user does in `/hooks`."""
        path = self.folder / "config.toml"
        config = tomlkit.parse(path.read_text() if path.exists() else "")
        state = config.setdefault("hooks", tomlkit.table(True)).setdefault("state", tomlkit.table(True))
        for hook in self.hooks():
            state[hook["key"]] = {"trusted_hash": hook["currentHash"]}
        path.write_text(tomlkit.dumps(config))

    def kill(self, process):
        """Kill one of our processes with SIGKILL, and then the commands that it had started."""
        children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        process.kill()
        for child in children:
            with suppress(psutil.Error):
                if "otel_bridge.live.worker" not in child.cmdline():
                    child.kill()
        process.communicate()

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                self.kill(process)
        self.api.shutdown()
        self.api.server_close()


def _ask(server, number, method, params):
    print(json.dumps({"id": number, "method": method, "params": params}), file=server.stdin, flush=True)
    for line in server.stdout:
        message = json.loads(line)
        if message.get("id") == number and "method" not in message:
            return message["result"]
    raise AssertionError(server.stderr.read())
