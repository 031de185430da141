"""Wraps each kind of function in one of the same kind, since frameworks ask `inspect` how to call it."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import Token
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from otel_bridge.instrument.call import Call, begin, context_of, end, leave, record_call, untraced, wants
from otel_bridge.instrument.site import Site
from otel_bridge.instrument.snapshot import snapshot
from otel_bridge.privacy.content import CUT
from otel_bridge.privacy.level import Level

Function = Callable[..., Any]
_MOST_YIELDS_KEPT = 1000


def wrap(function: Function, site: Site) -> Function:
    # An object is of the kind of its `__call__`.
    candidates = (function, type(function).__call__)
    if any(map(inspect.isasyncgenfunction, candidates)):
        wrapper = _for_async_generator(function, site)
    elif any(map(inspect.isgeneratorfunction, candidates)):
        wrapper = _for_generator(function, site)
    elif any(map(inspect.iscoroutinefunction, candidates)):
        wrapper = _for_coroutine(function, site)
    else:
        wrapper = _for_function(function, site)
    return functools.update_wrapper(wrapper, function)


def _for_function(function: Function, site: Site) -> Function:
    hides_a_coroutine = inspect.iscoroutinefunction(inspect.unwrap(function))  # under another, plain decorator

    def traced(*positional: Any, **keywords: Any) -> Any:
        call = begin(site)
        if call is None:
            return function(*positional, **keywords)
        record_call(call, positional, keywords)
        token = context.attach(context_of(call))
        try:
            result = function(*positional, **keywords)
        except BaseException as error:
            end(call, error)
            raise
        finally:
            context.detach(token)
        if hides_a_coroutine and inspect.iscoroutine(result):
            return _await_in(call, lambda: result)
        call.set_result(result)
        end(call)
        return result

    return traced


def _for_coroutine(function: Function, site: Site) -> Function:
    async def traced(*positional: Any, **keywords: Any) -> Any:
        call = begin(site)
        if call is None:
            return await function(*positional, **keywords)
        record_call(call, positional, keywords)
        return await _await_in(call, lambda: function(*positional, **keywords))

    return traced


async def _await_in(call: Call, start: Callable[[], Awaitable[Any]]) -> Any:
    inside = context_of(call)
    token = context.attach(inside)
    try:
        result = await start()
    except BaseException as error:
        end(call, error)
        raise
    finally:
        leave(token, inside)
    call.set_result(result)
    end(call)
    return result


class _Stream:
    """A generator's call. `with stream:` goes around each step, so that its span is not current between steps."""

    __slots__ = ("_inside", "_token", "_yielded", "call")
    _token: Token[Context]

    def __init__(self, site: Site, positional: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.call = begin(site) or untraced(site)
        record_call(self.call, positional, keywords)
        self._inside = context_of(self.call) if self.call.span.get_span_context().is_valid else None
        self._yielded: list[Any] | None = None
        if wants(self.call, Level.FULL):
            self._yielded = []
            self.call.set_result(self._yielded)

    def __enter__(self) -> None:
        if self._inside is not None:
            self._token = context.attach(self._inside)

    def __exit__(self, *_: object) -> None:
        if self._inside is not None:
            self._inside = context.get_current()  # the generator may be inside a span of its own
            leave(self._token, self._inside)

    def note(self, item: object) -> None:
        if self._yielded is not None and len(self._yielded) <= _MOST_YIELDS_KEPT:
            self._yielded.append(snapshot(item) if len(self._yielded) < _MOST_YIELDS_KEPT else CUT)


def _for_generator(function: Function, site: Site) -> Function:
    def traced(*positional: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        stream = _Stream(site, positional, keywords)
        try:
            inner = function(*positional, **keywords)
            step = inner.send
            argument = None
            while True:
                try:
                    with stream:
                        item = step(argument)
                except StopIteration as stop:
                    returned = stop.value
                    break
                stream.note(item)
                try:
                    step = inner.send
                    argument = yield item
                except BaseException as thrown:  # GeneratorExit too, which the inner one may answer as it likes
                    step = inner.throw
                    argument = thrown
        except BaseException as error:
            end(stream.call, error)
            raise
        end(stream.call)
        return returned

    return traced


def _for_async_generator(function: Function, site: Site) -> Function:
    async def traced(*positional: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        stream = _Stream(site, positional, keywords)
        try:
            inner = function(*positional, **keywords)
            step = _first_step(inner)
            while True:
                try:
                    with stream:
                        item = await step
                except StopAsyncIteration:
                    break
                stream.note(item)
                try:
                    step = inner.asend((yield item))
                except BaseException as thrown:
                    step = inner.athrow(thrown)
        except BaseException as error:
            end(stream.call, error)
            raise
        end(stream.call)

    return traced


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hidden from the event loop, which at its shutdown would close it and its wrapper at the same time."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
