"""One running call and its span. Nothing here raises into the host."""

import json
import sys
import traceback
from collections.abc import Mapping
from contextvars import Token
from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context

from otel_bridge.faults.guard import Guard
from otel_bridge.instrument.configuration import current_policy, current_tracer
from otel_bridge.instrument.site import AGENTS, Site
from otel_bridge.instrument.snapshot import snapshot
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Kind, Outcome, Timing, base_attributes, without_enums
from otel_bridge.privacy.content import ContentPolicy, text_message
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import names_a_secret

_BEQUEST = context.create_key("otel_bridge.bequest")
_SUMMARY_INPUT_CHARS = 20_000  # of which one line is kept; masking megabytes would be felt
_STARTING = Guard("starting a span")
_RECORDING = Guard("recording content")
_ENDING = Guard("ending a span")
_NOTHING: Any = object()


class Call:
    """What a `with` block gives. `span` is the OpenTelemetry span, for attributes and events of your own."""

    __slots__ = ("_context", "_error", "_policy", "_result", "_site", "span")

    def __init__(self, site: Site, span: trace.Span, inside: Context | None, policy: ContentPolicy | None) -> None:
        self.span = span
        self._site = site
        self._context = inside  # None if nothing is traced
        self._policy = policy  # None if the span records nothing
        self._result: object = _NOTHING
        self._error: BaseException | str | None = None

    def set_result(self, result: object) -> None:
        """What the block produced. It is recorded at the content level `full`."""
        self._result = result

    def set_error(self, error: BaseException | str) -> None:
        """Mark the call as failed, for a failure that is returned and not raised."""
        self._error = error


def untraced(site: Site) -> Call:
    return Call(site, trace.INVALID_SPAN, None, None)


def begin(site: Site, parent: Context | None = None, time_ns: int | None = None) -> Call | None:
    """None if there is no provider."""
    with _STARTING:
        if (tracer := current_tracer()) is None:
            return None
        policy = current_policy()
        if site.policy is not policy:
            site.prepare(policy)
        outside = context.get_current() if parent is None else parent
        inherited: Any = context.get_value(_BEQUEST, outside)
        attributes = inherited | site.attributes if inherited else site.attributes
        span = tracer.start_span(site.name, outside, attributes=attributes, start_time=time_ns)
        inside = trace.set_span_in_context(span, outside)
        if site.bequest:
            inside = context.set_value(_BEQUEST, (inherited or {}) | site.bequest, inside)
        return Call(site, span, inside, policy if span.is_recording() else None)
    return None


def context_of(call: Call) -> Context:
    return context.get_current() if call._context is None else call._context


def wants(call: Call, level: Level) -> bool:
    """Whether content of this level, `summary` or `full`, is recorded."""
    return call._policy is not None and call._policy.level in (level, Level.FULL)


def record_call(call: Call, positional: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    if wants(call, Level.SUMMARY):
        with _RECORDING:
            arguments = call._site.bind(positional, keywords)
            prompt = _prompt_among(arguments) if call._site.kind in AGENTS else None
            record_input(call, arguments if prompt is None else prompt)


def record_input(call: Call, given: object) -> None:
    """A tool's or function's arguments, or an agent's prompt."""
    policy = call._policy
    kind = call._site.kind
    if policy is None or policy.level is Level.NONE or given is None:
        return
    with _RECORDING:
        value = snapshot(given)
        attributes: Attributes = {names.SUMMARY: summary} if (summary := _summary(value, policy)) else {}
        if policy.level is Level.FULL:
            if kind in AGENTS and isinstance(value, str):
                attributes |= policy.content({names.INPUT_MESSAGES: [text_message("user", value)]})
            else:
                name = names.TOOL_ARGUMENTS if kind is Kind.TOOL else names.ARGUMENTS
                attributes |= policy.content({name: value})
        call.span.set_attributes(attributes)


def end(call: Call, error: BaseException | str | None = None, time_ns: int | None = None) -> None:
    span = call.span
    policy = call._policy
    if policy is not None:
        with _RECORDING:
            if error is None or _is_normal_end(error):
                error = call._error
            if error is None:
                span.set_attribute(names.OUTCOME, "ok")
            else:
                _record_failure(call, error, policy)
            if policy.level is Level.FULL and call._result is not _NOTHING:
                _record_result(call, policy)
    with _ENDING:
        span.end(time_ns)


def abandon(call: Call, start_ns: int) -> None:
    """No end came, so the span claims no duration."""
    with _ENDING:
        call.span.set_attributes(without_enums(base_attributes(call._site.kind, Outcome.UNFINISHED, Timing.UNKNOWN)))
        call.span.set_status(trace.StatusCode.ERROR)
        call.span.end(start_ns)


def leave(token: Token[Context], inside: Context) -> None:
    """Like `context.detach`, which logs an error when a generator is closed by another task than the one it ran in."""
    try:
        token.var.reset(token)
    except ValueError:
        if context.get_current() is inside:
            context.attach(Context() if token.old_value is Token.MISSING else token.old_value)
    except AttributeError:  # a runtime context that is not built on contextvars
        context.detach(token)


def _is_normal_end(error: BaseException | str) -> bool:
    return isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and error.code in (0, None))


def _record_failure(call: Call, error: BaseException | str, policy: ContentPolicy) -> None:
    error_type = policy.label(type(error).__qualname__) if isinstance(error, BaseException) else ""
    cancelled = getattr(sys.modules.get("asyncio"), "CancelledError", KeyboardInterrupt)
    outcome = Outcome.INTERRUPTED if isinstance(error, (KeyboardInterrupt, cancelled)) else Outcome.ERROR
    attributes = without_enums(base_attributes(call._site.kind, outcome, Timing.MEASURED, error_type))
    del attributes[names.TIMING]
    call.span.set_attributes(attributes)
    if names.ERROR_TYPE not in attributes:
        return
    message = "" if policy.level is Level.NONE else _message_of(error)
    call.span.set_status(trace.StatusCode.ERROR, policy.line(message[:_SUMMARY_INPUT_CHARS]) or None)
    if policy.level is Level.FULL and isinstance(error, BaseException):
        details = {
            names.EXCEPTION_TYPE: error_type,
            names.EXCEPTION_MESSAGE: message,
            names.EXCEPTION_STACKTRACE: "".join(traceback.format_exception(error)),
        }
        call.span.add_event(names.EXCEPTION, policy.content(snapshot(details)))


def _message_of(error: object) -> str:
    try:
        return str(error)
    except Exception:  # the host's own `__str__`
        return ""


def _record_result(call: Call, policy: ContentPolicy) -> None:
    kind = call._site.kind
    value = snapshot(call._result)
    if kind in AGENTS and isinstance(value, str):
        attributes = policy.content({names.OUTPUT_MESSAGES: [text_message("assistant", value, "stop")]})
    else:
        attributes = policy.content({names.TOOL_RESULT if kind is Kind.TOOL else names.RESULT: value})
    if names.TRUNCATED in attributes:  # the input may be on that list already
        earlier: Any = (getattr(call.span, "attributes", None) or {}).get(names.TRUNCATED, ())
        attributes[names.TRUNCATED] = [*earlier, *(name for name in attributes if name != names.TRUNCATED)]
    call.span.set_attributes(attributes)


def _prompt_among(arguments: Mapping[str, Any]) -> str | None:
    """An agent's only argument, if that is text. Its name must not mark it as a secret."""
    if len(arguments) != 1:
        return None
    ((name, value),) = arguments.items()
    return value if type(value) is str and not names_a_secret(name) else None


def _summary(value: Any, policy: ContentPolicy) -> str:
    if isinstance(value, str):
        return policy.line(value[:_SUMMARY_INPUT_CHARS])
    masked = policy.masked_tree(_head(value))
    if not isinstance(masked, dict):
        return policy.line(json.dumps(masked, ensure_ascii=False))
    return policy.line(", ".join(f"{name}={json.dumps(item, ensure_ascii=False)}" for name, item in masked.items()))


def _head(value: Any) -> Any:
    """More than fits on a line."""
    if isinstance(value, dict):
        return {name: _head(item) for name, item in list(value.items())[:50]}
    if isinstance(value, list):
        return [_head(item) for item in value[:100]]
    return value[:_SUMMARY_INPUT_CHARS] if isinstance(value, str) else value
