"""The formats, in the order in which they are tried. Each module has a `FORMAT`, and is imported only when needed."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Format
    from otel_bridge.extension.live import Live

DEFAULT_AGENT = "claude-code"

# The files of a Claude Code session are read side by side, so `inputs` has a reader of its own for these two.
TRANSCRIPT = "claude-code"
HOOK_LOG = "claude-hooks"

_MODULES = {
    "otlp-json": "otlp_json",
    "claude-mpm": "claude_mpm",
    "round-log": "round_log",
    "entity-events": "entity_events",
    "ag-ui": "ag_ui",
}
OTHER_FORMATS = tuple(_MODULES)
FORMATS = (TRANSCRIPT, HOOK_LOG, *OTHER_FORMATS)
ACCEPTED = f"It reads {', '.join(FORMATS)}, as JSON Lines, a JSON array or server-sent events, plain or gzipped."


def load_format(name: str) -> "Format":
    found: Format = import_module(f"otel_bridge.sources.{_MODULES[name]}.source").FORMAT
    return found


def agent_names() -> list[str]:
    """Return the values that `--agent` accepts, apart from `all`."""
    return [DEFAULT_AGENT]


def find_live(name: str) -> "Live | None":
    """Return the live support of an agent, or None if the name is unknown or the source has none."""
    if name != DEFAULT_AGENT:
        return None
    from otel_bridge.sources.claude_code.live.agent import ClaudeCodeLive

    return ClaudeCodeLive()
