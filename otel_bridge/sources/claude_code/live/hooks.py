"""This says which of Claude Code's events get our hook, and how that hook is written."""

from otel_bridge.install.hook_lines import HookStyle

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "Stop",
    "StopFailure",
    "Interrupt",
    "SessionEnd",
)
# The timeout is in seconds. The hook takes milliseconds, and waits two seconds at most for its input.
HOOK_STYLE = HookStyle("claude-code", EVENTS, timeout=10, pid_variable="CLAUDE_PID")
