"""Each of `agent_round`, `agent`, `model_call`, `step`, `tool` and `function` is a decorator and a context manager."""

from collections.abc import Callable, Mapping
from contextvars import Token
from typing import Any, TypeVar, cast, overload

from opentelemetry import context
from opentelemetry.context import Context

from otel_bridge.instrument.call import (
    Call,
    context_of,
    detach_context,
    end_call,
    record_input,
    start_call,
    untraced_call,
)
from otel_bridge.instrument.template import SpanTemplate
from otel_bridge.instrument.wrappers import wrap
from otel_bridge.model import names
from otel_bridge.model.span import Kind

F = TypeVar("F", bound=Callable[..., Any])


class SpanDecorator:
    """This puts a span around each call of a function, or around a `with` block.

    One object may decorate any number of functions. As a context manager, it serves one thread or task at a time.
    """

    __slots__ = ("_arguments_or_prompt", "_extra_attributes", "_kind", "_name", "_open_blocks")

    def __init__(
        self, kind: Kind, name: str | None, arguments_or_prompt: object, extra_attributes: Mapping[str, object]
    ) -> None:
        self._kind = kind
        self._name = name
        self._arguments_or_prompt = arguments_or_prompt
        self._extra_attributes = extra_attributes
        # The innermost block is the last. One that is not traced has no token.
        self._open_blocks: list[tuple[Call, Token[Context] | None]] = []

    def __call__(self, function: F, /) -> F:
        target: Any = function
        if isinstance(target, classmethod | staticmethod):
            descriptor_type = type(target)
            return cast(F, descriptor_type(self(target.__func__)))

        if isinstance(target, type) or not callable(target):
            raise TypeError(f"otel_bridge can decorate a function or a method, not a {type(target).__name__}")

        template = SpanTemplate(self._kind, self._name_or(_name_of(target)), self._extra_attributes, target)
        return cast(F, wrap(target, template))

    def __enter__(self) -> Call:
        template = SpanTemplate(self._kind, self._name_or("unnamed"), self._extra_attributes)
        call = start_call(template)
        if call is None:
            call = untraced_call(template)
            token = None
        else:
            record_input(call, self._arguments_or_prompt)
            token = context.attach(context_of(call))

        self._open_blocks.append((call, token))
        return call

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        call, token = self._open_blocks.pop()
        if token is not None:
            detach_context(token, context_of(call))
            end_call(call, error)

    async def __aenter__(self) -> Call:
        return self.__enter__()

    async def __aexit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(error_type, error, traceback)

    def _name_or(self, default: str) -> object:
        """Return the name that was given, or else the default. Only the response can name a model that was not."""
        return self._name or ("" if self._kind is Kind.MODEL else default)


def _name_of(target: Callable[..., Any]) -> str:
    """Return the name of a function, of the function inside a partial, or of a callable object's class."""
    named = getattr(target, "func", target)
    return getattr(named, "__name__", type(target).__name__)


def _trace(kind: Kind, name: Any, arguments_or_prompt: object, extra_attributes: Mapping[str, object]) -> Any:
    """Return a `SpanDecorator`. For `@tool` without brackets, `name` is the function, which is decorated at once."""
    if callable(name) or isinstance(name, classmethod | property):
        decorator = SpanDecorator(kind, None, arguments_or_prompt, extra_attributes)
        return decorator(cast(Any, name))
    return SpanDecorator(kind, name, arguments_or_prompt, extra_attributes)


@overload
def agent_round(name: F, /) -> F: ...
@overload
def agent_round(
    name: str | None = None, /, *, session: str | None = None, prompt: str | None = None
) -> SpanDecorator: ...
def agent_round(name: Any = None, /, *, session: str | None = None, prompt: str | None = None) -> Any:
    """Trace a prompt and all the work that it causes, as `invoke_agent {name}`.

    The spans that otel_bridge makes below it carry `session` too. The rounds of a session are numbered and linked.
    """
    return _trace(Kind.ROUND, name, prompt, {names.SESSION_ID: session, names.CONVERSATION_ID: session})


@overload
def agent(name: F, /) -> F: ...
@overload
def agent(name: str | None = None, /, *, prompt: str | None = None) -> SpanDecorator: ...
def agent(name: Any = None, /, *, prompt: str | None = None) -> Any:
    """Trace a subagent's work within a round, as `invoke_agent {name}`."""
    return _trace(Kind.AGENT, name, prompt, {})


@overload
def model_call(model: F, /) -> F: ...
@overload
def model_call(model: str | None = None, *, provider: str | None = None) -> SpanDecorator: ...
def model_call(model: Any = None, *, provider: str | None = None) -> Any:
    """Trace one request to a model, as `chat {model}`.

    A block gives its tokens to `Call.set_usage`. A decorated function returns the response, or yields its events.
    """
    return _trace(Kind.MODEL, model, None, {names.PROVIDER: provider})


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(name: str | None = None, /, *, arguments: object = None, call_id: str | None = None) -> SpanDecorator: ...
def tool(name: Any = None, /, *, arguments: object = None, call_id: str | None = None) -> Any:
    """Trace a tool call, as `execute_tool {name}`. `call_id` is the id that the model gave it."""
    return _trace(Kind.TOOL, name, arguments, {names.TOOL_CALL_ID: call_id})


@overload
def step(name: F, /) -> F: ...
@overload
def step(name: str | None = None, /, *, arguments: object = None) -> SpanDecorator: ...
def step(name: Any = None, /, *, arguments: object = None) -> Any:
    """Trace a stage of an agent's work, as `step {name}`."""
    return _trace(Kind.STEP, name, arguments, {})


@overload
def function(name: F, /) -> F: ...
@overload
def function(name: str | None = None, /, *, arguments: object = None) -> SpanDecorator: ...
def function(name: Any = None, /, *, arguments: object = None) -> Any:
    """Trace any other call, as `function {name}`."""
    return _trace(Kind.FUNCTION, name, arguments, {})
