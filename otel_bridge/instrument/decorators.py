"""`agent_round`, `agent`, `step`, `tool` and `function`. Each is a decorator and a context manager."""

from collections.abc import Callable, Mapping
from contextvars import Token
from typing import Any, TypeVar, cast, overload

from opentelemetry import context
from opentelemetry.context import Context

from otel_bridge.instrument.call import Call, begin, context_of, end, leave, record_input, untraced
from otel_bridge.instrument.site import Site
from otel_bridge.instrument.wrappers import wrap
from otel_bridge.model import names
from otel_bridge.model.span import Kind

F = TypeVar("F", bound=Callable[..., Any])


class Tracing:
    """Decorates any number of functions. As a context manager, it serves one thread or task at a time."""

    __slots__ = ("_entered", "_extra", "_given", "_kind", "_name")

    def __init__(self, kind: Kind, name: str | None, given: object, extra: Mapping[str, object]) -> None:
        self._kind = kind
        self._name = name
        self._given = given
        self._extra = extra
        self._entered: list[tuple[Call, Token[Context] | None]] = []

    def __call__(self, function: F, /) -> F:
        target: Any = function
        if isinstance(target, classmethod | staticmethod):
            return cast(F, type(target)(self(target.__func__)))
        if isinstance(target, type) or not callable(target):
            raise TypeError(f"otel_bridge can decorate a function or a method, not a {type(target).__name__}")
        name = self._name or getattr(getattr(target, "func", target), "__name__", type(target).__name__)
        return cast(F, wrap(target, Site(self._kind, name, self._extra, target)))

    def __enter__(self) -> Call:
        site = Site(self._kind, self._name or "unnamed", self._extra)
        call = begin(site)
        if call is None:
            self._entered.append((untraced(site), None))
        else:
            record_input(call, self._given)
            self._entered.append((call, context.attach(context_of(call))))
        return self._entered[-1][0]

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        call, token = self._entered.pop()
        if token is not None:
            leave(token, context_of(call))
            end(call, error)

    async def __aenter__(self) -> Call:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def _tracing(kind: Kind, name: Any, given: object, extra: Mapping[str, object]) -> Any:
    if callable(name) or isinstance(name, classmethod | property):  # `@tool`, without brackets
        return Tracing(kind, None, given, extra)(cast(Any, name))
    return Tracing(kind, name, given, extra)


@overload
def agent_round(name: F, /) -> F: ...
@overload
def agent_round(name: str | None = None, /, *, session: str | None = None, prompt: str | None = None) -> Tracing: ...
def agent_round(name: Any = None, /, *, session: str | None = None, prompt: str | None = None) -> Any:
    """A prompt and all the work that it causes: `invoke_agent {name}`. Our spans below it carry `session` too."""
    return _tracing(Kind.ROUND, name, prompt, {names.SESSION_ID: session, names.CONVERSATION_ID: session})


@overload
def agent(name: F, /) -> F: ...
@overload
def agent(name: str | None = None, /, *, prompt: str | None = None) -> Tracing: ...
def agent(name: Any = None, /, *, prompt: str | None = None) -> Any:
    """A subagent's work within a round: `invoke_agent {name}`."""
    return _tracing(Kind.AGENT, name, prompt, {})


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(name: str | None = None, /, *, arguments: object = None, call_id: str | None = None) -> Tracing: ...
def tool(name: Any = None, /, *, arguments: object = None, call_id: str | None = None) -> Any:
    """A tool call: `execute_tool {name}`. `call_id` is the id that the model gave it."""
    return _tracing(Kind.TOOL, name, arguments, {names.TOOL_CALL_ID: call_id})


@overload
def step(name: F, /) -> F: ...
@overload
def step(name: str | None = None, /, *, arguments: object = None) -> Tracing: ...
def step(name: Any = None, /, *, arguments: object = None) -> Any:
    """A stage of an agent's work: `step {name}`."""
    return _tracing(Kind.STEP, name, arguments, {})


@overload
def function(name: F, /) -> F: ...
@overload
def function(name: str | None = None, /, *, arguments: object = None) -> Tracing: ...
def function(name: Any = None, /, *, arguments: object = None) -> Any:
    """Any other call: `function {name}`."""
    return _tracing(Kind.FUNCTION, name, arguments, {})
