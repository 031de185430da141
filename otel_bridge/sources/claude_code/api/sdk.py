"""Hook callbacks for the Claude Agent SDK."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from otel_bridge.faults.guard import Guard
from otel_bridge.install.hook_lines import EVENTS
from otel_bridge.sources.claude_code.api.submitting import submit

_guard = Guard("spooling an Agent SDK event")


def traced_sdk_hooks(hooks: Mapping[Any, Sequence[Any]] | None = None) -> dict[Any, list[Any]]:
    """Your hooks for `ClaudeAgentOptions(hooks=...)`, with callbacks added that trace the session.

    `hooks` is not changed. The callbacks decide nothing and never raise.
    """
    from claude_agent_sdk import HookMatcher

    merged = {event: list(matchers) for event, matchers in (hooks or {}).items()}
    for event in EVENTS:
        matchers = merged.setdefault(event, [])
        if not any(_spool_event in getattr(matcher, "hooks", ()) for matcher in matchers):
            matchers.insert(0, HookMatcher(hooks=[_spool_event]))
    return merged


async def _spool_event(payload: Any, tool_use_id: str | None, context: Any) -> Any:
    received_ns = time.time_ns()
    with _guard:
        import json

        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        carrier: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(carrier)
        # A callback is not told the CLI's process, so the worker watches this one and its children.
        fields = {"pid": b"%d" % os.getpid(), "sdk": b"1"} | {name: value.encode() for name, value in carrier.items()}
        submit(received_ns, json.dumps(payload, default=str).encode(), fields)
    return {}
