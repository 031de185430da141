"""No call is lost where a gateway gives calls the same id."""

import pytest

from tests.sources.claude_mpm.making import EventBus, ShellHook
from tests.support.spans import assert_sound, named

every_sender_of_ids = pytest.mark.parametrize("Sender", [ShellHook, EventBus])


def behind_a_gateway(Sender):
    class Gateway(Sender):
        def _new_id(self, prefix):
            return "call_0" if prefix in ("toolu", "call") else super()._new_id(prefix)

    return Gateway()


@every_sender_of_ids
def test_calls_in_sequence(Sender):
    sender = behind_a_gateway(Sender).prompt()
    for seconds in (3, 1, 2):
        sender.end(sender.start("Read"), after=seconds)
    assembled = sender.stop().assembled()
    calls = named(assembled.spans, "execute_tool Read")
    assert [(call.ms, call.get("otel_bridge.match")) for call in calls] == [(3000, None), (1000, None), (2000, None)]
    assert assembled.findings == []


@every_sender_of_ids
@pytest.mark.parametrize("tools", [("Read", "Read"), ("Read", "Grep")])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_calls_that_are_open_at_once(Sender, tools, order):
    sender = behind_a_gateway(Sender).prompt()
    started = [sender.start(tool) for tool in tools]
    for index in order:
        sender.end(started[index])
    spans = sender.stop().assembled().spans
    assert_sound(spans)
    calls = sorted((span for span in spans if span.kind == "tool"), key=lambda span: span.start)
    assert [(call["gen_ai.tool.name"], call.outcome) for call in calls] == [(tool, "ok") for tool in tools]
