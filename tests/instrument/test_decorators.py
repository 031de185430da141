"""The decorators and context managers leave the host's code as it was."""

import asyncio
import contextlib
import contextvars
import functools
import gc
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from inline_snapshot import snapshot
from opentelemetry import trace
from opentelemetry.sdk.trace import Span, Tracer

from otel_bridge import agent, agent_round, function, step, tool
from tests.support.spans import assert_sound, by_id, one, tree


@tool
def forecast(city: str, /, days: int = 3, *, unit: "str" = "C") -> str:
    """Looks ahead."""
    return city


async def coroutine(x: int):
    return x


def generator(x: int):
    yield x


async def async_generator(x: int):
    yield x


def consume(result):
    """Return all that a generator, an async generator or a coroutine gives, as a list."""

    async def gather():
        if inspect.isasyncgen(result):
            return [item async for item in result]
        return [await result]

    if inspect.isgenerator(result):
        return list(result)
    return asyncio.run(gather())


@pytest.fixture(params=["traced", "no provider"])
def app_or_none(request):
    """Run the test twice: with the application, and with None for a process without a provider."""
    return request.getfixturevalue("app") if request.param == "traced" else None


def test_our_spans_nest_with_the_applications(app):
    with (
        app.tracer.start_as_current_span("GET /chat"),
        agent_round("travel", session="s1", prompt="Where?"),
        agent("scout"),
        step("plan"),
    ):
        forecast("Porto")
        with tool("search", call_id="call_1"), function("rank"), app.tracer.start_as_current_span("SELECT"):
            pass
    assert_sound(app.spans)
    assert tree(app.spans) == snapshot("""\
GET /chat
  invoke_agent travel
    invoke_agent scout
      step plan
        execute_tool forecast
        execute_tool search
          function rank
            SELECT
""")
    assert {span.name: span.attributes for span in app.spans if span.kind in ("round", "tool")} == snapshot(
        {
            "execute_tool forecast": {
                "gen_ai.agent.name": "scout",
                "session.id": "s1",
                "gen_ai.conversation.id": "s1",
                "otel_bridge.kind": "tool",
                "otel_bridge.timing": "measured",
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "forecast",
                "gen_ai.tool.type": "function",
                "code.function.name": "tests.instrument.test_decorators.forecast",
                "otel_bridge.function.signature": "(city: str, /, days: int = ..., *, unit: str = ...) -> str",
                "otel_bridge.outcome": "ok",
            },
            "execute_tool search": {
                "gen_ai.agent.name": "scout",
                "session.id": "s1",
                "gen_ai.conversation.id": "s1",
                "otel_bridge.kind": "tool",
                "otel_bridge.timing": "measured",
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "search",
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": "call_1",
                "otel_bridge.outcome": "ok",
            },
            "invoke_agent travel": {
                "otel_bridge.kind": "round",
                "otel_bridge.timing": "measured",
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": "travel",
                "session.id": "s1",
                "gen_ai.conversation.id": "s1",
                "otel_bridge.turn": 1,
                "otel_bridge.outcome": "ok",
            },
        }
    )


def test_a_function_keeps_its_signature_name_and_identity(app_or_none):
    assert str(inspect.signature(forecast)) == "(city: str, /, days: int = 3, *, unit: 'str' = 'C') -> str"
    assert (forecast.__name__, forecast.__doc__) == ("forecast", "Looks ahead.")
    assert pickle.loads(pickle.dumps(forecast)) is forecast
    value = object()
    assert forecast(value) is value
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'city'"):
        forecast()


@pytest.mark.parametrize("plain", [coroutine, generator, async_generator, functools.partial(coroutine)])
def test_each_kind_of_function_stays_that_kind(plain, app_or_none):
    decorated = step(plain)
    for is_kind in (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction):
        assert is_kind(decorated) == is_kind(plain)
    assert inspect.signature(decorated) == inspect.signature(plain)
    assert consume(decorated(7)) == [7]
    if app_or_none is not None:
        assert [span.outcome for span in app_or_none.spans] == ["ok"]


def test_every_kind_of_method_can_be_decorated(app):
    class Tools:
        """This class has every kind of method."""

        @tool
        def plain(self):
            return self

        @tool
        @classmethod
        def of_class(cls):
            return cls

        @tool("renamed")
        @staticmethod
        def static(x):
            return x

        @property
        @function
        def size(self):
            return 3

        async def __call__(self, x):
            return x

    tools = Tools()
    assert (tools.plain(), tools.of_class(), tools.static(1), tools.size) == (tools, Tools, 1, 3)
    assert asyncio.run(tool(tools)(2)) == 2
    assert [span.name.split()[1] for span in app.spans] == ["plain", "of_class", "renamed", "size", "Tools"]


@pytest.mark.parametrize("target", [dict, property(len)])
def test_what_is_no_function_is_refused(target):
    with pytest.raises(TypeError, match="a function or a method"):
        tool(target)


@pytest.mark.parametrize(
    ("error", "outcome", "error_type"),
    [
        (LookupError("x"), "error", "LookupError"),
        (StopIteration(), "error", "StopIteration"),
        (KeyboardInterrupt(), "interrupted", "KeyboardInterrupt"),
        (SystemExit(2), "error", "SystemExit"),
        (SystemExit(0), "ok", None),
    ],
)
def test_the_same_exception_comes_out(error, outcome, error_type, app):
    @tool
    def fail():
        raise error

    with pytest.raises(type(error)) as caught, tool("outer"):
        fail()
    assert caught.value is error
    assert error.__context__ is None
    seen = [(span.outcome, span.get("error.type"), span.failed) for span in app.spans]
    assert seen == 2 * [(outcome, error_type, bool(error_type))]
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_a_block_can_report_a_failure_without_raising(app):
    with tool("fetch") as call:
        call.set_error("no such page")
        call.span.set_attribute("page", 4)
    assert [(span.outcome, span.failed, span["page"]) for span in app.spans] == [("error", True, 4)]


def test_a_block_works_without_a_provider():
    with tool("fetch") as call:
        call.set_result(1)
        call.span.set_attribute("page", 4)
    assert not call.span.is_recording()


def test_cancellation_is_an_interruption(app):
    async def main():
        task = asyncio.create_task(step("wait")(asyncio.Event().wait)())
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert [(span.outcome, span.failed) for span in app.spans] == [("interrupted", False)]


def test_nesting_across_tasks_and_threads(app):
    async def work(name):
        async with agent(name):
            await asyncio.sleep(0)
            await asyncio.create_task(step(name)(coroutine)(1))
            await asyncio.to_thread(tool(name)(len), "")
            with ThreadPoolExecutor() as pool:
                pool.submit(contextvars.copy_context().run, function(name)(len), "").result()

    async def main():
        await asyncio.gather(work("a"), work("b"))

    asyncio.run(main())
    spans = by_id(app.spans)
    pairs = sorted((spans[span.parent].name[-1], span.name[-1]) for span in spans.values() if span.parent)
    assert pairs == 3 * [("a", "a")] + 3 * [("b", "b")]


def test_a_coroutine_behind_a_plain_decorator_is_timed_to_its_end(app):
    async def slow():
        forecast("Porto")

    asyncio.run(step(functools.wraps(slow)(lambda: slow()))())
    assert tree(app.spans) == "step slow\n  execute_tool forecast\n"


def test_a_generator_is_current_only_while_it_runs(app):
    @step
    def produce():
        with function("inner"):
            yield
            forecast("inside")
        yield

    with agent_round("main"):
        for _ in produce():
            with step("consume"):
                pass
    assert tree(app.spans) == snapshot("""\
invoke_agent main
  step produce
    function inner
      execute_tool forecast
  step consume
  step consume
""")


def test_send_throw_return_and_close(app_or_none):
    closed = []

    @step
    def talk():
        try:
            try:
                sent = yield "first"
                yield sent
            except KeyError:
                yield "caught"
            return "done"
        finally:
            closed.append(True)

    finished = talk()
    assert next(finished) == "first"
    assert finished.send("echo") == "echo"
    assert finished.throw(KeyError()) == "caught"
    with pytest.raises(StopIteration, match="done"):
        next(finished)

    closed_early = talk()
    next(closed_early)
    closed_early.close()

    abandoned = talk()
    next(abandoned)
    del abandoned
    gc.collect()
    assert len(closed) == 3
    if app_or_none is not None:
        assert [span.outcome for span in app_or_none.spans] == 3 * ["ok"]


def test_an_async_generator_that_is_left_is_closed_once_and_quietly(app_or_none, caplog):
    closed = []
    kept = []

    @step
    async def talk():
        try:
            async with function("inner"):
                try:
                    sent = yield "first"
                    yield sent
                except KeyError:
                    yield "caught"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        first = talk()
        second = talk()
        assert [await anext(first), await first.asend("echo")] == ["first", "echo"]
        assert await first.athrow(KeyError()) == "caught"
        await asyncio.create_task(first.aclose())
        await anext(second)
        kept.append(second)  # The loop closes this one at its shutdown.

    asyncio.run(main())
    assert (closed, caplog.text) == ([True, True], "")
    if app_or_none is not None:
        assert tree(app_or_none.spans) == 2 * "step talk\n  function inner\n"


def test_a_generator_under_contextmanager_gets_the_blocks_exception(app):
    @contextlib.contextmanager
    @step
    def transaction():
        yield

    with pytest.raises(KeyError), transaction():
        raise KeyError
    assert one(app.spans, "step transaction")["error.type"] == "KeyError"


@pytest.mark.parametrize(("holder", "method"), [(Tracer, "start_span"), (Span, "set_attribute"), (Span, "end")])
def test_a_broken_sdk_does_not_reach_the_host(holder, method, app, swallowed, monkeypatch):
    def fail(*_, **__):
        raise OSError("broken")

    monkeypatch.setattr(holder, method, fail)
    with step("block"):
        assert (forecast("Porto"), consume(step(generator)(1)), consume(step(coroutine)(2))) == ("Porto", [1], [2])
    assert len(swallowed) == 4
    swallowed.clear()
