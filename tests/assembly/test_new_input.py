"""At the level `full`, a model call has the messages that it was the first to get."""

import json

import pytest

from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.transcripts import Writer


def inputs_of(spans):
    calls = sorted((span for span in spans if span.kind == "model"), key=lambda span: span.start)
    return [json.loads(call.get("gen_ai.input.messages", "[]")) for call in calls]


def test_the_first_call_has_the_prompt_and_each_later_one_the_results_before_it(tmp_path):
    session = Writer(tmp_path)
    session.prompt("Count.")
    first = session.call(result="one")
    second = session.call(result="two")
    session.stop()

    def result(call, text):
        return [
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": call["tool_use_id"], "response": text}]}
        ]

    prompt = [{"role": "user", "parts": [{"type": "text", "content": "Count."}]}]
    assert inputs_of(convert(session.path, "--content", "full")) == [
        prompt,
        result(first, "one"),
        result(second, "two"),
    ]
    assert inputs_of(convert(session.path, "--content", "summary")) == [[], [], []]


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini-cli", "opencode"])
def test_in_every_agents_recordings_nearly_every_call_has_its_input(agent):
    spans = convert(RECORDINGS / agent, "--content", "full")
    inputs = inputs_of(span for span in spans if span.get("gen_ai.output.messages") and not span.failed)
    assert len(inputs) > 10
    assert sum(map(bool, inputs)) > 0.8 * len(inputs)
