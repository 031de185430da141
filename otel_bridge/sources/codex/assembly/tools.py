"""This module knows the tools of Codex, and what a call of each may say about itself."""

import re
import shlex
from typing import Any

from otel_bridge.assembly.builder import Effect, ToolExecution, ToolNature, effect_of_command
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.assembly.mcp import mcp_attributes
from otel_bridge.assembly.shell_commands import shell_attributes
from otel_bridge.model import names

SHELL = "exec_command"
PATCH = "apply_patch"
SCRIPT = "exec"
WAIT_FOR_SCRIPT = "wait"
WAIT_FOR_COMMAND = "write_stdin"
SPAWN = "spawn_agent"
SHELL_TOOLS = frozenset({SHELL, "shell", "shell_command", "local_shell", "container.exec"})
LAUNCHING_TOOLS = frozenset({SPAWN, "followup_task", "assign_task", "send_input"})  # Each can start a subagent's turn.
AGENT_TOOLS = LAUNCHING_TOOLS | {"wait_agent", "close_agent", "resume_agent"}  # These answer with JSON or nothing.

NATURES = {
    "request_user_input": ToolNature.QUESTION,
    "request_permissions": ToolNature.APPROVAL,
    PATCH: ToolNature.QUICK,
}

_MCP_PREFIX = "mcp__"
_READING_TOOLS = ("tool_search", "web_search", "view_image", "update_plan", "read_file", "list_dir", "grep_files")
_POLLING_TOOLS = (WAIT_FOR_COMMAND, WAIT_FOR_SCRIPT, "wait_agent", "list_agents", "send_message", "sleep")
_EFFECTS = (
    dict.fromkeys(_READING_TOOLS, Effect.READS)
    | dict.fromkeys(_POLLING_TOOLS, Effect.POLLS)
    | dict.fromkeys(LAUNCHING_TOOLS, Effect.STARTS_BACKGROUND)
)
# The first of these arguments that a call has is its summary.
_SUMMARY_FIELDS = (
    "summary",
    "task_name",
    "query",
    "path",
    "file_path",
    "url",
    "pattern",
    "message",
    "prompt",
    "target",
    "chars",
)
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
_SHELL_FLAGS = ("-c", "-lc", "-Command")


def tool_name(namespace: str | None, name: str) -> str:
    """Return the name of a tool. That of an MCP tool includes its server, as it does for other agents."""
    if namespace and namespace.startswith(_MCP_PREFIX):
        return f"{namespace.rstrip('_')}__{name.lstrip('_')}"
    return name


def mcp_tool_name(server: str, tool: str) -> str:
    return f"{_MCP_PREFIX}{server}__{tool}"


def decoded(arguments: Any) -> Any:
    """Return the arguments of a function call, which come as JSON in a string. Other text stays as it is."""
    if type(arguments) is str and arguments.startswith("{"):
        return load(arguments.encode(errors="replace")) or arguments
    return arguments


def command_line(command: Any) -> str:
    """Return a command as the model wrote it. It is given as text, or as the words that start a shell."""
    if isinstance(command, str):
        return command
    if not isinstance(command, list):
        return ""
    words = [word for word in command if isinstance(word, str)]
    if len(words) >= 3 and words[-2] in _SHELL_FLAGS and re.search(r"(?:sh|shell)(?:\.exe)?$", words[0]):
        return words[-1]
    return shlex.join(words)


def describe_call(call: ToolExecution, exit_code: int | None, *, with_summary: bool) -> None:
    """Fill in the attributes, the effect and the summary of a call, from its name and its arguments."""
    if call.name in SHELL_TOOLS:
        arguments = decoded(call.arguments)
        if isinstance(arguments, dict):
            call.command = command_line(arguments.get("cmd") or arguments.get("command"))
        call.summary = call.command
        call.effect = effect_of_command(call.command)
        call.attributes = shell_attributes(call.command, exit_code)
        return

    call.effect = _EFFECTS.get(call.name, Effect.CHANGES)
    if call.name.startswith(_MCP_PREFIX):
        call.attributes = mcp_attributes(call.name)
    elif exit_code is not None and call.name != PATCH:
        call.attributes = {names.EXIT_CODE: exit_code}  # The call has seen the end of an earlier command.
    if with_summary:
        call.summary = summary_of(call.name, decoded(call.arguments))


def describe_poll(call: ToolExecution, command: str) -> None:
    """Name the command that a call only waits for, since the call's time is that command's."""
    call.summary = command
    call.attributes = shell_attributes(command, None) | (call.attributes or {})


def summary_of(name: str, arguments: Any) -> str:
    """Return what says best what a call of any tool but a shell does."""
    if name == PATCH and not (isinstance(arguments, dict) and "summary" in arguments):
        if isinstance(arguments, dict) and not text(arguments, "input", "command"):
            return ", ".join(arguments)  # An item has the changes by their paths.
        patch = text(arguments, "input", "command") if isinstance(arguments, dict) else str(arguments)
        return ", ".join(_PATCHED_FILE.findall(patch))
    if isinstance(arguments, dict):
        return text(arguments, *_SUMMARY_FIELDS)
    return arguments if isinstance(arguments, str) else ""
