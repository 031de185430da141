"""`model_call` records tokens and cost, and rounds add them up."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from opentelemetry import trace

from otel_bridge import DurableSpanExporter, agent, agent_round, configure, model_call, tool
from otel_bridge.instrument import runs
from tests.support.spans import named, one

SONNET = "claude-sonnet-4-5"
INPUT = "gen_ai.usage.input_tokens"
OUTPUT = "gen_ai.usage.output_tokens"
COST = "otel_bridge.cost_usd"
ANTHROPIC = {
    "input_tokens": 700,
    "output_tokens": 50,
    "cache_read_input_tokens": 200,
    "cache_creation_input_tokens": 100,
}
SONNET_USD = (700 * 3 + 200 * 0.3 + 100 * 3.75 + 50 * 15) / 1e6
MESSAGE = {"type": "message", "id": "msg_1", "model": SONNET, "stop_reason": "end_turn", "usage": ANTHROPIC}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"stop_reason": None, "usage": ANTHROPIC | {"output_tokens": 1}}},
    {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hello"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}},
    {"type": "message_stop"},
]


def counts(span):
    cache = (span.get(f"gen_ai.usage.{name}.input_tokens") for name in ("cache_read", "cache_creation"))
    return (span[INPUT], span[OUTPUT], *cache)


def totals(span):
    return tuple(span.get(f"otel_bridge.usage.{name}") for name in ("input_tokens", "output_tokens", "unpriced_calls"))


def ask(model="gpt-4o", tokens=100):
    with model_call(model) as call:
        call.set_usage(input_tokens=tokens, output_tokens=1)


def test_keywords_give_the_tokens_and_the_cost(app):
    with model_call(SONNET) as call:
        call.set_usage(input_tokens=1000, cache_read_tokens=200, cache_write_tokens=100)
        call.set_usage(output_tokens=50, reasoning_tokens=20)
    (span,) = app.spans
    assert (span.name, span["gen_ai.provider.name"], span["gen_ai.request.model"]) == (
        f"chat {SONNET}",
        "anthropic",
        SONNET,
    )
    assert (counts(span), span["gen_ai.usage.reasoning.output_tokens"]) == ((1000, 50, 200, 100), 20)
    assert span[COST] == pytest.approx(SONNET_USD)
    assert app.request.resource_spans[0].scope_spans[0].spans[0].kind == 3  # CLIENT


@pytest.mark.parametrize(
    "usage",
    [
        ANTHROPIC,
        MESSAGE,
        {
            "prompt_tokens": 1000,
            "completion_tokens": 50,
            "prompt_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 100},
        },
        {
            "input_tokens": 1000,
            "output_tokens": 50,
            "input_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 100},
        },
        {"input_tokens": 1000, "output_tokens": 50, "input_token_details": {"cache_read": 200, "cache_creation": 100}},
        ANTHROPIC | {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 200}},
    ],
    ids=["anthropic", "a whole response", "chat completions", "responses", "langchain", "litellm"],
)
def test_each_shape_of_usage_gives_the_same_counts(app, usage):
    with model_call(SONNET) as call:
        call.set_usage(usage)
    assert counts(app.spans[0]) == (1000, 50, 200, 100)
    assert app.spans[0][COST] == pytest.approx(SONNET_USD)


def test_the_one_hour_cache_has_its_own_price(app):
    with model_call(SONNET) as call:
        call.set_usage(ANTHROPIC | {"cache_creation": {"ephemeral_1h_input_tokens": 100}})
    assert app.spans[0][COST] == pytest.approx(SONNET_USD + 100 * (6 - 3.75) / 1e6)


def test_input_that_plainly_leaves_out_the_cache_is_corrected(app):
    with model_call(SONNET) as call:
        call.set_usage(input_tokens=10, output_tokens=1, cache_read_tokens=5000)
    assert app.spans[0][INPUT] == 5010


def in_a_block():
    with model_call(SONNET) as call:
        for event in EVENTS:
            call.set_usage(event)


def in_a_generator():
    @model_call(SONNET)
    def stream():
        yield from EVENTS

    assert list(stream()) == EVENTS


def in_an_async_generator():
    @model_call(SONNET)
    async def stream():
        for event in EVENTS:
            yield event

    async def consume():
        return [event async for event in stream()]

    assert asyncio.run(consume()) == EVENTS


@pytest.mark.parametrize("read_stream", [in_a_block, in_a_generator, in_an_async_generator])
def test_a_stream_gives_its_last_counts_and_its_time_to_the_first_chunk(app, read_stream):
    read_stream()
    (span,) = app.spans
    assert counts(span) == (1000, 50, 200, 100)
    assert (span["gen_ai.response.id"], span["gen_ai.response.finish_reasons"]) == ("msg_1", ["end_turn"])
    assert 0 < span["gen_ai.response.time_to_first_chunk"] * 1000 <= span.ms
    assert "otel_bridge.usage.output_is_lower_bound" not in span.attributes


def test_a_stream_that_breaks_off_has_a_lower_bound_and_so_has_its_round(app):
    with pytest.raises(ConnectionError), agent_round("travel"), model_call(SONNET) as call:
        call.set_usage(EVENTS[0])
        raise ConnectionError
    assert counts(app.spans[0]) == (1000, 1, 200, 100)
    assert [span["otel_bridge.usage.output_is_lower_bound"] for span in app.spans] == [True, True]


def test_a_decorated_function_is_priced_by_the_response_that_it_returns(app):
    assert model_call(lambda: MESSAGE)() is MESSAGE
    (span,) = app.spans
    assert (span.name, span["gen_ai.response.model"], span[COST]) == ("chat", SONNET, pytest.approx(SONNET_USD))


def test_any_other_result_is_left_alone(app):
    @dataclass
    class Car:
        id: str
        model: str
        usage: str

    class Lazy:
        def __getattr__(self, name):
            raise AssertionError(name)

    for result in (Car("PRIVATE", "PRIVATE", "PRIVATE"), Lazy(), "text", None):
        model_call("gpt-4o")(lambda result=result: result)()
    assert "PRIVATE" not in repr(app.spans)
    assert [span.get(INPUT) for span in app.spans] == 4 * [None]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [(["many"], {}, "found no tokens in a str"), ([], {"input_tokens": -1}, "input tokens must be 0 or more")],
)
def test_usage_that_cannot_be_read_is_logged_and_not_raised(app, swallowed, arguments, keywords, message):
    with model_call("gpt-4o") as call:
        call.set_usage(None)  # Most chunks of OpenAI's stream have this as their usage.
        call.set_usage(*arguments, **keywords)
    assert message in str(swallowed.pop())
    assert INPUT not in app.spans[0].attributes


def test_without_a_provider_usage_is_ignored():
    with model_call("gpt-4o") as call:
        call.set_usage("anything")
    assert not call.span.is_recording()


def test_your_own_price_applies(app, home):
    (home / "bridge").mkdir()
    (home / "bridge" / "config.toml").write_text('[prices."house"]\ninput = 1000\noutput = 0\n')
    ask("house")
    assert (app.spans[0][COST], app.spans[0]["otel_bridge.cost_source"]) == (0.1, "config")


def test_rounds_and_agents_add_up_the_calls_below_them(app):
    with agent_round("travel"):
        ask()
        with tool("delegate"), agent("writer"), ThreadPoolExecutor(4) as pool:
            for _ in range(20):
                pool.submit(contextvars.copy_context().run, ask)
        ask("a-model-without-a-price")
        with agent_round("another"):
            ask()
    assert totals(one(app.spans, "invoke_agent writer")) == (2000, 20, None)
    assert totals(one(app.spans, "invoke_agent travel")) == (2200, 22, 1)
    assert one(app.spans, "invoke_agent travel")["otel_bridge.usage.cost_usd"] == pytest.approx(21 * 0.00026)
    assert sum(span.get(INPUT, 0) for span in app.spans) == 2300


def test_a_long_round_keeps_few_calls_in_memory_and_loses_none(app, monkeypatch):
    monkeypatch.setattr(runs, "_MAX_KEPT_CALLS", 3)
    with agent_round("loop"):
        for _ in range(10):
            ask()
    assert totals(app.spans[-1]) == (1000, 10, None)


def test_a_round_counts_the_calls_of_other_tracers_once(app, sink):
    app.provider.add_span_processor(DurableSpanExporter(sink.url).processor())
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", INPUT: 100, OUTPUT: 1}
    with agent_round("travel"):
        app.tracer.start_span("alone", attributes=chat).end()
        with model_call("gpt-4o") as call:
            app.tracer.start_span("inside ours", attributes=chat).end()
            call.set_usage(input_tokens=100, output_tokens=1)
        app.tracer.start_span(
            "in a trace of its own", trace.set_span_in_context(trace.INVALID_SPAN), attributes=chat
        ).end()
    app.provider.shutdown()
    assert totals(one(app.spans, "invoke_agent travel")) == (200, 2, None)


def test_the_rounds_of_a_session_are_numbered_and_linked(app):
    configure(mask=["user-\\d"])
    for session in ("user-1", "user-2", "user-1", None):
        with agent_round("travel", session=session):
            pass
    first, other, second, without = named(app.spans, "invoke_agent travel")
    assert [span.get("otel_bridge.turn") for span in (first, other, second, without)] == [1, 1, 2, None]
    assert second.links == [(first.trace, first.id, {"otel_bridge.link.reason": "previous_round"})]
    assert first.links == other.links == without.links == []
