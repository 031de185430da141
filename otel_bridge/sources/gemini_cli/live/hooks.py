"""This says which of Gemini CLI's events get our hook, and how that hook is written."""

from otel_bridge.extension.versions import Compatibility, Version
from otel_bridge.install.hook_lines import HookStyle
from otel_bridge.sources.gemini_cli.assembly import SERVICE

EVENTS = ("SessionStart", "BeforeAgent", "BeforeTool", "Notification", "AfterTool", "AfterAgent", "SessionEnd")
# These come with every request or every chunk, most with the whole conversation. A hook on them would be felt.
_FREQUENT_EVENTS = ("BeforeModel", "BeforeToolSelection", "AfterModel", "PreCompress")

# Before this version, hooks were an experiment that was off by default. It knows all of our events.
_FIRST_WITH_HOOKS = Version(0, 26, 0)
COMPATIBILITY = Compatibility(oldest=_FIRST_WITH_HOOKS, assumed=_FIRST_WITH_HOOKS)

HOOK_NAME = "otel-bridge"
HOOK_STYLE = HookStyle(
    SERVICE,
    EVENTS,
    timeout=10_000,  # in milliseconds
    # A hook without a name goes by its command, also in the list of those that the user has disabled.
    naming_events=EVENTS + _FREQUENT_EVENTS,
    name_key="name",
    our_name=HOOK_NAME,
    allows_comments=True,
    pastes_paths=True,
)
