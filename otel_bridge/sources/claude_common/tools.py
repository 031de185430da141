"""What a call of one of Claude Code's tools may say about itself, in whichever log it is found."""

from typing import Any

from otel_bridge.assembly.fields import text
from otel_bridge.model import names
from otel_bridge.model.span import Attributes
from otel_bridge.privacy.commands import executable_of

SPAWNING_TOOLS = frozenset({"Agent", "Task"})
SHELL_TOOLS = frozenset({"Bash", "PowerShell"})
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
# The tools whose arguments matter even when no content is wanted.
DESCRIBED_BY_ARGUMENTS = SHELL_TOOLS | SPAWNING_TOOLS | {"Skill"}


def tool_attributes(name: str, arguments: dict[str, Any]) -> Attributes:
    attributes: Attributes = {names.TOOL_NAME: name}
    if name in SHELL_TOOLS:
        if executable := executable_of(text(arguments, "command")):
            attributes[names.EXECUTABLE] = executable
    elif name == "Skill":
        if skill := text(arguments, "skill", "command"):
            attributes[names.SKILL_NAME] = skill.partition(" ")[0]
    elif name.startswith("mcp__"):
        attributes[names.MCP_METHOD] = "tools/call"
        attributes[names.MCP_SERVER] = name.split("__")[1]
    return attributes


def tool_summary(arguments: dict[str, Any]) -> str:
    return text(arguments, *SUMMARY_FIELDS)
