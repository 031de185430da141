"""Each kind of function is wrapped in one of the same kind, because frameworks ask `inspect` how to call it.

A wrapper passes on the same arguments, results and exceptions. The two for generators also pass on whatever the
consumer sends or throws in. They cannot use `yield from`, because the span must not be current between two steps.
"""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import Token
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from otel_bridge.instrument.call import (
    Call,
    context_of,
    detach_context,
    end_call,
    record_arguments,
    record_chunk,
    records_result,
    start_call,
    untraced_call,
)
from otel_bridge.instrument.snapshot import snapshot
from otel_bridge.instrument.template import SpanTemplate
from otel_bridge.privacy.truncation import CUT

Function = Callable[..., Any]

# A generator may never end, and its result has to fit in one attribute.
_MAX_RECORDED_ITEMS = 1000


def wrap(function: Function, template: SpanTemplate) -> Function:
    """Return a function of the same kind, name and signature that makes a span of each call."""
    if _is_kind(function, inspect.isasyncgenfunction):
        wrapper = _wrap_async_generator(function, template)
    elif _is_kind(function, inspect.isgeneratorfunction):
        wrapper = _wrap_generator(function, template)
    elif _is_kind(function, inspect.iscoroutinefunction):
        wrapper = _wrap_coroutine_function(function, template)
    else:
        wrapper = _wrap_plain_function(function, template)
    return functools.update_wrapper(wrapper, function)


def _is_kind(function: Function, test: Callable[[object], bool]) -> bool:
    """Apply one of `inspect`'s tests. A callable object is of the same kind as its `__call__`."""
    return test(function) or test(type(function).__call__)


def _wrap_plain_function(function: Function, template: SpanTemplate) -> Function:
    # Another decorator may have put a plain function around a coroutine function.
    may_return_coroutine = inspect.iscoroutinefunction(inspect.unwrap(function))

    def traced(*args: Any, **kwargs: Any) -> Any:
        call = start_call(template)
        if call is None:
            return function(*args, **kwargs)

        record_arguments(call, args, kwargs)
        token = context.attach(context_of(call))
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            end_call(call, error)
            raise
        finally:
            context.detach(token)

        if may_return_coroutine and inspect.iscoroutine(result):
            return _await_and_end(call, lambda: result)

        call.set_result(result)
        end_call(call)
        return result

    return traced


def _wrap_coroutine_function(function: Function, template: SpanTemplate) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> Any:
        call = start_call(template)
        if call is None:
            return await function(*args, **kwargs)

        record_arguments(call, args, kwargs)
        return await _await_and_end(call, lambda: function(*args, **kwargs))

    return traced


async def _await_and_end(call: Call, make_awaitable: Callable[[], Awaitable[Any]]) -> Any:
    """Await the host's code while the call's span is current, and then end the span.

    The awaitable is made in here, so that a TypeError for wrong arguments ends the span too.
    """
    span_context = context_of(call)
    token = context.attach(span_context)
    try:
        result = await make_awaitable()
    except BaseException as error:
        end_call(call, error)
        raise
    finally:
        detach_context(token, span_context)

    call.set_result(result)
    end_call(call)
    return result


class _GeneratorCall:
    """This is the call of a generator. A `with` goes around each step, so that its span is not current in between."""

    __slots__ = ("_context", "_recorded_items", "_token", "call")
    _token: Token[Context]

    def __init__(self, template: SpanTemplate, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.call = start_call(template) or untraced_call(template)
        record_arguments(self.call, args, kwargs)

        self._context: Context | None = None
        if self.call.span.get_span_context().is_valid:
            self._context = context_of(self.call)

        self._recorded_items: list[Any] | None = None
        if records_result(self.call):
            self._recorded_items = []
            self.call.set_result(self._recorded_items)

    def __enter__(self) -> None:
        if self._context is not None:
            self._token = context.attach(self._context)

    def __exit__(self, *_: object) -> None:
        if self._context is not None:
            # The generator may have paused inside a span of its own, and must resume in that.
            self._context = context.get_current()
            detach_context(self._token, self._context)

    def record_item(self, item: object) -> None:
        """Take note of a yielded item, and add a copy to the result. One marker stands for all those past the limit."""
        record_chunk(self.call, item)
        items = self._recorded_items
        if items is None:
            return

        if len(items) < _MAX_RECORDED_ITEMS:
            items.append(snapshot(item))
        elif len(items) == _MAX_RECORDED_ITEMS:
            items.append(CUT)


def _wrap_generator(function: Function, template: SpanTemplate) -> Function:
    def traced(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator_call = _GeneratorCall(template, args, kwargs)
        try:
            generator = function(*args, **kwargs)
            resume = generator.send
            argument = None
            while True:
                try:
                    with generator_call:
                        item = resume(argument)
                except StopIteration as stop:
                    return_value = stop.value
                    break

                generator_call.record_item(item)
                try:
                    argument = yield item
                    resume = generator.send
                except BaseException as thrown:  # This takes GeneratorExit too, which the host may answer as it likes.
                    argument = thrown
                    resume = generator.throw
        except BaseException as error:
            end_call(generator_call.call, error)
            raise

        end_call(generator_call.call)
        return return_value

    return traced


def _wrap_async_generator(function: Function, template: SpanTemplate) -> Function:
    async def traced(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator_call = _GeneratorCall(template, args, kwargs)
        try:
            generator = function(*args, **kwargs)
            next_step = _first_step(generator)
            while True:
                try:
                    with generator_call:
                        item = await next_step
                except StopAsyncIteration:
                    break

                generator_call.record_item(item)
                try:
                    sent = yield item
                    next_step = generator.asend(sent)
                except BaseException as thrown:
                    next_step = generator.athrow(thrown)
        except BaseException as error:
            end_call(generator_call.call, error)
            raise

        end_call(generator_call.call)

    return traced


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Return the first step of an async generator, without letting the event loop learn of the generator.

    At its shutdown, the loop would close the generator and its wrapper at the same time. Only the wrapper may close it.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
