"""This module knows Gemini CLI's tools, and what a call of each may say about itself."""

import re
from typing import Any

from otel_bridge.assembly.builder import Effect, ToolExecution, ToolNature, effect_of_command
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.mcp import mcp_attributes
from otel_bridge.assembly.shell_commands import shell_attributes
from otel_bridge.model import names
from otel_bridge.model.times import MILLISECOND
from otel_bridge.privacy.commands import slash_command_of

SHELL = "run_shell_command"
SKILL = "activate_skill"
COMPLETE_TASK = "complete_task"  # A subagent ends by calling this.
EDITING_TOOLS = ("replace", "write_file")
SPAWNING_TOOLS = ("invoke_agent", "delegate_to_agent")  # In other versions, each subagent is a tool of its own name.

_FILE_READERS = ("read_file", "list_directory", "get_internal_docs")
_SEARCHES = ("glob", "grep_search", "search_file_content", "read_many_files")
_BOOKKEEPING = ("write_todos", "update_topic", COMPLETE_TASK)
_WEB_TOOLS = ("web_fetch", "google_web_search")
_POLLING_TOOLS = ("read_background_output", "list_background_processes")

# These need no permission as a rule, and are over long before a command or an edit beside them.
LIGHT_TOOLS = frozenset(_FILE_READERS + _SEARCHES + _BOOKKEEPING + _POLLING_TOOLS)
NATURES = {
    "ask_user": ToolNature.QUESTION,
    "exit_plan_mode": ToolNature.APPROVAL,
    **dict.fromkeys(_SEARCHES, ToolNature.SEARCH),
    **dict.fromkeys(_FILE_READERS + _BOOKKEEPING, ToolNature.QUICK),
    **dict.fromkeys(EDITING_TOOLS, ToolNature.QUICK),
}
_EFFECTS = {
    **dict.fromkeys(_FILE_READERS + _SEARCHES + _BOOKKEEPING + _WEB_TOOLS, Effect.READS),
    **dict.fromkeys(_POLLING_TOOLS, Effect.POLLS),
}
_OTHER_TOOLS = frozenset({SHELL, SKILL, *NATURES, *_EFFECTS})

# The arguments of these tools matter even when no content is wanted.
DESCRIBED_BY_ARGUMENTS = (SHELL, SKILL)
# The first of these arguments that a call has is its summary.
SUMMARY_FIELDS = (
    "command",
    "file_path",
    "absolute_path",
    "pattern",
    "dir_path",
    "path",
    "url",
    "query",
    "prompt",
    "objective",
    "question",
    "title",
    "name",
)
_MCP_TOOL = re.compile(r"mcp_[^_]+_.")
# Where the API gives no id, the CLI makes one from its clock, in milliseconds, as the call arrives.
_CLOCK_IN_ID = re.compile(r"[_-](1\d{12})[_-][0-9a-f]+$")


def describe(call: ToolExecution, arguments: dict[str, Any], exit_code: int | None) -> None:
    """Give a call its attributes and its effect."""
    call.effect = _EFFECTS.get(call.name, Effect.CHANGES)
    if call.name == SHELL:
        call.command = text(arguments, "command")
        call.attributes = shell_attributes(call.command, exit_code)
        call.effect = Effect.STARTS_BACKGROUND if arguments.get("is_background") else effect_of_command(call.command)
    elif call.name == SKILL:
        if skill := slash_command_of(text(arguments, "name")):
            call.attributes = {names.SKILL_NAME: skill}
    elif _MCP_TOOL.match(call.name):
        call.attributes = mcp_attributes(call.name, "_")


def may_spawn(tool_name: str) -> bool:
    """Say whether a call of this tool may run a subagent."""
    return tool_name not in _OTHER_TOOLS and not _MCP_TOOL.match(tool_name)


def issued_ns(call_id: str) -> int:
    """Return the time at which the model asked for a call if its id tells, or else 0."""
    match = _CLOCK_IN_ID.search(call_id)
    return int(match[1]) * MILLISECOND if match else 0


def is_slash_command(call_id: str) -> bool:
    """Say whether the user made this call, by typing the name of a skill. The CLI records it as the model's."""
    return call_id.startswith(f"{SKILL}-")
