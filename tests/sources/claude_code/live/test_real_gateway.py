"""The real CLI works behind a scripted gateway that repeats its ids, and is traced live."""

import os

import pytest

from tests.support import claude_cli
from tests.support.claude_cli import Claude, Say, agent, bash
from tests.support.live import Installed
from tests.support.running import convert, wait_for
from tests.support.spans import assert_sound, by_id, named, one

pytestmark = pytest.mark.real


@pytest.fixture
def claude(home, monkeypatch):
    send = claude_cli._Model._send

    def send_with_repeated_ids(handler, kind, **data):
        if kind == "message_start":
            data["message"]["id"] = "relay"
        elif kind == "content_block_start" and "id" in data["content_block"]:
            data["content_block"]["id"] = "Bash:0"
        send(handler, kind, **data)

    monkeypatch.setattr(claude_cli._Model, "_send", send_with_repeated_ids)
    running = Claude(home)
    running.env["OTELBRIDGE_HOME"] = os.environ["OTELBRIDGE_HOME"]
    yield running
    running.close()


def test_every_call_and_response_arrives(home, claude, sink):
    installed = Installed(home, "--endpoint", sink.url, "--content", "summary")
    job = claude.script("Small job.", Say("On it.", [bash("echo c")]), Say("Job done."))
    steps = [Say("A.", [bash("echo a")]), Say("B.", [bash("echo b")]), Say("C.", [agent(job)]), Say("Done.")]
    assert claude.run(claude.script("Do three things.", *steps)) == "Done.\n"

    wait_for(lambda: named(sink.spans, "invoke_agent claude-code"))
    spans = sink.spans
    assert_sound(spans)
    calls = named(spans, "execute_tool Bash")
    assert [(call["otel_bridge.summary"], call["otel_bridge.timing"]) for call in calls] == [
        (f"echo {letter}", "measured") for letter in "abc"
    ]
    assert calls[2].parent == one(spans, "invoke_agent general-purpose").id
    assert len([span for span in spans if span.kind == "model"]) == 6
    assert by_id(spans).keys() == by_id(convert(installed.projects)).keys()
