"""These hook callbacks trace a program that is built on the Claude Agent SDK."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from otel_bridge.faults.guard import Guard
from otel_bridge.sources.claude_code.api.submitting import submit_event
from otel_bridge.sources.claude_code.live.hooks import EVENTS

_SPOOLING = Guard("spooling an Agent SDK event")


def traced_sdk_hooks(hooks: Mapping[Any, Sequence[Any]] | None = None) -> dict[Any, list[Any]]:
    """Return your hooks for `ClaudeAgentOptions(hooks=...)`, with callbacks added that trace the session.

    `hooks` is not changed. The callbacks decide nothing and never raise.
    """
    from claude_agent_sdk import HookMatcher

    merged = {event: list(matchers) for event, matchers in (hooks or {}).items()}
    for event in EVENTS:
        matchers = merged.setdefault(event, [])
        is_traced = any(_spool_event in getattr(matcher, "hooks", ()) for matcher in matchers)
        if not is_traced:
            matchers.insert(0, HookMatcher(hooks=[_spool_event]))
    return merged


async def _spool_event(payload: Any, tool_use_id: str | None, context: Any) -> Any:
    """Write one event to the spool, as our command hook would. The empty answer decides nothing."""
    received_ns = time.time_ns()
    with _SPOOLING:
        # A callback is not told the CLI's process, so the worker watches this one and its children.
        fields = {"pid": str(os.getpid()).encode(), "sdk": b"1"}
        for name, value in _current_trace_headers().items():
            fields[name] = value.encode()
        submit_event(received_ns, json.dumps(payload, default=str).encode(), fields)
    return {}


def _current_trace_headers() -> dict[str, str]:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers
