"""The callbacks for the Agent SDK spool each event, and never raise."""

import asyncio

import psutil
import pytest
from opentelemetry import trace

from otel_bridge.sources.claude_code.api import sdk
from otel_bridge.worker.status import WorkerStatus
from tests.support.live import kill_worker
from tests.support.running import wait_for
from tests.support.spans import one
from tests.support.transcripts import Writer

STOP = {"session_id": "s1", "hook_event_name": "Stop"}


def call_back(payload):
    """Call our callback as the SDK would, and return its answer."""
    return asyncio.run(sdk._spool_event(payload, None, None))


def test_the_callback_starts_a_worker_without_install_and_leaves_no_zombie(home, sink, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)
    state = home / "bridge" / "state"
    Writer(home / ".claude" / "projects" / "shop", start=None, fire=call_back).round()
    wait_for(lambda: len(sink.spans) == 4, timeout=120)
    worker = psutil.Process(WorkerStatus.read(state).pid)
    kill_worker(state)
    wait_for(lambda: worker not in psutil.Process().children())


@pytest.mark.parametrize("inherits", [False, True])
def test_the_round_joins_the_callers_trace_only_if_asked_to(worker, sink, inherits):
    worker.installed.configure(f"inherit_traceparent = {str(inherits).lower()}")
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(0xAB, 0xCD, False))):
        Writer(worker.installed.projects, start=None, fire=call_back).round()
    worker.deliver()
    root = one(sink.spans, "invoke_agent claude-code")
    assert (int(root.trace, 16) == 0xAB) is inherits
    assert root.parent == ("00000000000000cd" if inherits else "")


def test_the_callback_never_raises(home, swallowed):
    (home / "bridge").write_text("a file, where the folder should be")
    assert call_back(STOP) == {}
    assert isinstance(swallowed.pop(), OSError)


@pytest.mark.real
def test_the_hooks_are_added_once_and_the_programs_own_stay_as_they_are():
    from claude_agent_sdk import HookMatcher

    own = {"PreToolUse": [HookMatcher(matcher="Bash")], "Notification": [HookMatcher()]}
    merged = sdk.traced_sdk_hooks(sdk.traced_sdk_hooks(own))
    assert (merged["PreToolUse"][1:], merged["Notification"]) == (own["PreToolUse"], own["Notification"])
    assert (len(merged["Stop"]), len(own), len(own["PreToolUse"])) == (1, 2, 1)
