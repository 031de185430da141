"""These names are for the authors of Claude Code hooks and of Agent SDK programs."""

from otel_bridge.sources.claude_code.api.decorator import traced_hook
from otel_bridge.sources.claude_code.api.round_data import Message, Round, Subagent, Tokens, ToolCall, current_round
from otel_bridge.sources.claude_code.api.sdk import traced_sdk_hooks

__all__ = ["Message", "Round", "Subagent", "Tokens", "ToolCall", "current_round", "traced_hook", "traced_sdk_hooks"]
