"""The real Agent SDK resumes from a session store, for which it writes the transcript to a new folder each time."""

import subprocess
import sys

import pytest

from tests.support.claude_cli import Claude, Say, bash
from tests.support.places import program
from tests.support.running import wait_for
from tests.support.spans import assert_sound, named

pytestmark = pytest.mark.real

PROGRAM = """
import asyncio, sys
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, InMemorySessionStore, ResultMessage
from otel_bridge.claude_code import traced_sdk_hooks

async def main(cli, *prompts):
    store = InMemorySessionStore()
    session = None
    for prompt in prompts:
        options = ClaudeAgentOptions(hooks=traced_sdk_hooks(), cli_path=cli, session_store=store, resume=session)
        async with ClaudeSDKClient(options) as client:
            await client.query(prompt)
            async for message in client.receive_response():
                if isinstance(message, ResultMessage):
                    session = message.session_id
            await asyncio.to_thread(input)  # The SDK deletes the transcript as the client closes.

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def claude(home):
    running = Claude(home)
    yield running
    running.close()


def test_each_resume_is_a_round_of_its_own(home, claude, sink):
    prompts = [claude.script(f"Task {number}.", Say("On it.", [bash("echo hi")]), Say("Done.")) for number in range(3)]
    ours = {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.url, "OTELBRIDGE_HOME": str(home / "bridge")}
    command = [sys.executable, "-c", PROGRAM, program("claude"), *prompts]
    with subprocess.Popen(command, env=claude.env | ours, cwd=claude.project, stdin=subprocess.PIPE, bufsize=0) as host:
        for count in (1, 2, 3):
            wait_for(lambda count=count: len(named(sink.spans, "invoke_agent claude-code")) == count, 90)
            host.stdin.write(b"\n")
    assert host.returncode == 0
    assert_sound(sink.spans)
    for turn, root in enumerate(named(sink.spans, "invoke_agent claude-code"), 1):
        assert (root["otel_bridge.turn"], root.outcome) == (turn, "ok")
        assert sorted(span.kind for span in sink.spans if span.parent == root.id) == ["model", "model", "tool"]
