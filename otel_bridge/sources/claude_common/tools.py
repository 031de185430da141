"""This module knows Claude Code's tools, and what a call of each may say about itself."""

from typing import Any

from otel_bridge.assembly.builder import Effect, ToolExecution, effect_of_command
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.mcp import mcp_attributes
from otel_bridge.assembly.shell_commands import shell_attributes
from otel_bridge.model import names
from otel_bridge.model.span import Attributes
from otel_bridge.privacy.commands import executable_of, slash_command_of
from otel_bridge.sources.claude_common.outcomes import exit_code

SPAWNING_TOOLS = frozenset({"Agent", "Task"})
SHELL_TOOLS = frozenset({"Bash", "PowerShell"})

_READING_TOOLS = ("Read", "Grep", "Glob", "LS", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch", "TodoWrite")
_POLLING_TOOLS = (
    "BashOutput",
    "TaskOutput",
    "AgentOutputTool",
    "TaskList",
    "TaskGet",
    "Monitor",
    "Sleep",
    "SendMessage",
)
_EFFECTS = dict.fromkeys(_READING_TOOLS, Effect.READS) | dict.fromkeys(_POLLING_TOOLS, Effect.POLLS)

# The arguments of these tools matter even when no content is wanted.
DESCRIBED_BY_ARGUMENTS = SHELL_TOOLS | SPAWNING_TOOLS | {"Skill"}

# The first of these arguments that a call has is its summary.
SUMMARY_FIELDS = (
    "command",
    "file_path",
    "notebook_path",
    "pattern",
    "url",
    "query",
    "description",
    "skill",
    "summary",
)


def tool_attributes(name: str, arguments: dict[str, Any], error: str = "") -> Attributes:
    """Return the attributes of a call that may leave the machine at every content level.

    `error` is the call's error text, in which a shell command states its exit code.
    """
    attributes: Attributes = {names.TOOL_NAME: name}
    if name in SHELL_TOOLS:
        code = exit_code(error) if error else None
        attributes |= shell_attributes(text(arguments, "command"), code, is_powershell=name == "PowerShell")
    elif name == "Skill":
        if skill := skill_name(arguments):
            attributes[names.SKILL_NAME] = skill
    elif name.startswith("mcp__"):
        attributes |= mcp_attributes(name)
    return attributes


def set_effect(call: ToolExecution, arguments: dict[str, Any]) -> None:
    """State what a call may change. Only the arguments of the tools in `DESCRIBED_BY_ARGUMENTS` are looked at."""
    if arguments.get("run_in_background"):
        call.effect = Effect.STARTS_BACKGROUND
    elif call.name in SHELL_TOOLS:
        call.command = text(arguments, "command")
        call.effect = effect_of_command(call.command)
    else:
        call.effect = _EFFECTS.get(call.name, Effect.CHANGES)


def shell_executable(tool_name: str, arguments: dict[str, Any]) -> str:
    """Return the name of the program that a call of a shell tool runs, if that is certain."""
    return executable_of(text(arguments, "command"), is_powershell=tool_name == "PowerShell")


def skill_name(arguments: dict[str, Any]) -> str:
    """Return the name of the skill that a call of the tool `Skill` asks for, without the words after it."""
    return slash_command_of(text(arguments, "skill", "command"))


def tool_summary(arguments: dict[str, Any]) -> str:
    """Return the argument that says best what a call does."""
    return text(arguments, *SUMMARY_FIELDS)
