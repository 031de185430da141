"""Checks the spans of streamed text and reasoning."""

from tests.sources.ag_ui.making import (
    assemble,
    below,
    call,
    event,
    finished,
    result,
    started,
    text,
    timed,
)
from tests.support.spans import one, tree


def test_chunks_end_with_their_last_chunk():
    spans = assemble(
        started(),
        event("REASONING_MESSAGE_CHUNK", 10, messageId="r", delta="Hm"),
        event("REASONING_MESSAGE_CHUNK", 30, delta="m"),
        event("TEXT_MESSAGE_CHUNK", 100, messageId="m", delta="One "),
        event("RAW", 110, event={}),
        event("TEXT_MESSAGE_CHUNK", 120, messageId="s", delta="Sub", subagentRunId="x"),
        event("TEXT_MESSAGE_CHUNK", 150, delta="two"),
        event("TOOL_CALL_CHUNK", 300, toolCallId="c", toolCallName="t", delta='{"a"'),
        event("TOOL_CALL_CHUNK", 340, delta=":1}"),
        result("c", 500),
        finished(900),
        level="summary",
    )
    assert tree(spans, lambda span: f"{timed(span)} {span.get('otel_bridge.summary', '')}".strip()).splitlines() == [
        "invoke_agent ag-ui 900",
        "  reasoning 20 Hmm",
        "  message 50 One two",
        "  invoke_agent ~0",
        "    message 0 Sub",
        '  execute_tool t ~160 {"a":1}',
    ]


def test_the_pause_before_a_message_is_reopened_is_no_stall():
    message = one(
        assemble(started(), text((10, "a"), (20, "b")), text((800, "c"), (810, "d")), finished(900)), "message"
    )
    assert (message.ms, message["otel_bridge.stream.characters"], message["otel_bridge.stream.stalls"]) == (800, 4, 0)


def test_messages_with_one_id_are_two_if_a_tool_ran_between_them():
    def chunks(*times):
        return [event("TEXT_MESSAGE_CHUNK", ms, messageId="m1", delta="a") for ms in times]

    tool = [*call("a", "t", 210, 220), result("a", 700)]
    expected = ["message 100", "execute_tool t ~480", "message 50"]
    assert below(text((100, "a"), (200, "b")), tool, text((800, "c"), (850, "d"))) == expected
    assert below(chunks(100, 200), tool, chunks(800, 850)) == expected


def test_reasoning_of_both_versions_has_a_span_even_without_text():
    old = ["THINKING_START", *(f"THINKING_TEXT_MESSAGE_{part}" for part in ("START", "CONTENT", "END")), "THINKING_END"]
    assert below(
        [event(name, 10 * index, delta="x") for index, name in enumerate(old, 1)],
        event("REASONING_START", 100, messageId="r"),
        event("REASONING_END", 400, messageId="r"),
        event("REASONING_START", 900, messageId="s"),
    ) == ["reasoning 30", "reasoning 300", "reasoning ~100 [unfinished]"]
