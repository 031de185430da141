"""This says which of Claude Code's events get our hook, and how that hook is written."""

from otel_bridge.extension.versions import Compatibility, Version
from otel_bridge.install.hook_lines import HookStyle

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Elicitation",
    "ElicitationResult",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "Stop",
    "StopFailure",
    "Interrupt",
    "SessionEnd",
)
# Up to 2.1.100, one unknown event makes Claude Code ignore the whole file, with the user's permission rules. Later
# versions skip the event, but may stop at a dialog about it on every start.
COMPATIBILITY = Compatibility(
    oldest=Version(1, 0, 85),  # the first with SessionEnd
    # The transcript has most of what the later events would tell the worker, so they are not worth a risk.
    assumed=Version(2, 0, 56),
    event_since={
        "SubagentStart": Version(2, 0, 44),
        "PermissionRequest": Version(2, 0, 45),
        "PostToolUseFailure": Version(2, 0, 56),
        "Elicitation": Version(2, 1, 76),
        "ElicitationResult": Version(2, 1, 76),
        "PostCompact": Version(2, 1, 76),
        "StopFailure": Version(2, 1, 78),
        "Interrupt": Version(2, 1, 337),
    },
)
# The timeout is in seconds. The hook takes milliseconds, and waits two seconds at most for its input.
HOOK_STYLE = HookStyle(
    "claude-code", EVENTS, timeout=10, pid_variable="CLAUDE_PID", naming_events=("PostToolUse", "PostToolUseFailure")
)
