"""The real Claude Code tells the model the same of a hook that blocks, whether or not it is wrapped."""

import json
import re
from contextlib import closing

import pytest

from otel_bridge.assembly.hook_quotes import without_wrapping
from tests.support.claude_cli import Claude, Say, bash
from tests.support.live import Installed
from tests.support.running import cli, convert

pytestmark = pytest.mark.real

GUARD = """grep -q "$1" && ! [ -e "$1.seen" ] || exit 0
touch "$1.seen"
echo "It's not allowed: é" >&2
exit 2
"""


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def blocked_session(home, *install_flags):
    """Run a session in which a hook blocks once at each event. Return what the model read of it, and its transcript."""
    with closing(Claude(home)) as claude:
        (claude.project / "guard.sh").write_text(GUARD)
        for seen in claude.project.glob("*.seen"):
            seen.unlink()
        claude.add_hook("PreToolUse", command="sh guard.sh 'first'")
        claude.add_hook("PreToolUse", command="sh", args=["guard.sh", "second"])
        for event in ("PostToolUse", "PostToolUseFailure", "Stop"):
            claude.add_hook(event, command=f"sh guard.sh {event}")
        steps = [bash("echo first"), bash("echo second"), bash("echo third"), bash("cat absent")]
        claude.script("Go.", *[Say("Next.", [step]) for step in steps])
        with Installed(home, *install_flags).no_worker():
            session = json.loads(claude.run("Go.", "--output-format", "json"))["session_id"]

    feedback = set()
    for text in strings_in([request["messages"] for request in claude.requests]):
        feedback.update(re.findall(r"(?:\w+:\w+ hook |Stop hook (?:feedback:\n)?).*not allowed: é", text))
    (transcript,) = (home / ".claude" / "projects").glob(f"*/{session}.jsonl")
    return feedback, transcript


def outcomes_in(transcript):
    spans = convert(transcript, "--content", "full")
    return [(span.name, span.outcome, span.get("error.type")) for span in spans]


def test_the_model_reads_the_same_of_a_tool_call_and_one_message_at_stop(home, sink):
    alone, transcript_alone = blocked_session(home, "--endpoint", sink.url)
    wrapped, transcript = blocked_session(home, "--wrap-existing")

    assert len(alone) == 5
    assert {text for text in wrapped if not text.startswith("Stop")} < alone
    assert {without_wrapping(text) for text in wrapped} == alone
    assert outcomes_in(transcript) == outcomes_in(transcript_alone)
    assert "wrap.sh" in transcript.read_text()
    assert "wrap.sh" not in cli("import", transcript, "--content", "full", "--output", "-").out
