"""These functions start and end the span of one call. None of them raises a fault into the host.

The host's own signal handler may raise in them. The span is then ended, since nobody else would end it.

They are not methods of `Call`, because that class is public and every method of it would be too.
"""

from contextvars import Token
from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context

from otel_bridge.faults.guard import Guard
from otel_bridge.instrument import content
from otel_bridge.instrument.configuration import current_policy, current_tracer
from otel_bridge.instrument.template import SpanTemplate
from otel_bridge.model import names
from otel_bridge.model.span import Outcome, Timing, base_attributes, without_enums
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level

# Under this key, the context carries the attributes that a span passes on to our spans below it.
_INHERITED_ATTRIBUTES = context.create_key("otel_bridge.inherited_attributes")

_STARTING = Guard("starting a span")
_RECORDING = Guard("recording content")
_ENDING = Guard("ending a span")


class Call:
    """A `with` block gives a `Call`, through which it can report its result or its failure.

    `span` is the OpenTelemetry span, for attributes and events of your own.
    """

    __slots__ = ("_context", "_error", "_policy", "_result", "_template", "span")

    def __init__(
        self,
        template: SpanTemplate,
        span: trace.Span,
        span_context: Context | None,
        policy: ContentPolicy | None,
    ) -> None:
        self.span = span
        self._template = template
        self._context = span_context  # This is None if nothing is traced.
        self._policy = policy  # This is None if the span records nothing, as when it is not sampled.
        self._result: object = None
        self._error: BaseException | str | None = None

    def set_result(self, result: object) -> None:
        """Say what the block produced. It is recorded at the content level `full`."""
        self._result = result

    def set_error(self, error: BaseException | str) -> None:
        """Mark the call as failed, for a failure that is returned and not raised."""
        self._error = error


def untraced_call(template: SpanTemplate) -> Call:
    """Return a call that accepts everything and records nothing."""
    return Call(template, trace.INVALID_SPAN, None, None)


def start_call(template: SpanTemplate, parent: Context | None = None, time_ns: int | None = None) -> Call | None:
    """Start a span under `parent`, or else under the current span. It does not become the current span.

    The result is None if the process has no provider, or if the span could not be started.
    """
    with _STARTING:
        tracer = current_tracer()
        if tracer is None:
            return None

        policy = current_policy()
        if template.policy is not policy:
            template.prepare(policy)

        if parent is None:
            parent = context.get_current()
        inherited: Any = context.get_value(_INHERITED_ATTRIBUTES, parent)
        attributes = inherited | template.attributes if inherited else template.attributes
        span = tracer.start_span(template.name, parent, attributes=attributes, start_time=time_ns)

        span_context = trace.set_span_in_context(span, parent)
        if template.inherited_attributes:
            passed_on = (inherited or {}) | template.inherited_attributes
            span_context = context.set_value(_INHERITED_ATTRIBUTES, passed_on, span_context)
        return Call(template, span, span_context, policy if span.is_recording() else None)
    return None


def context_of(call: Call) -> Context:
    """Return the context in which the call's span is the current one."""
    if call._context is None:
        return context.get_current()
    return call._context


def records_result(call: Call) -> bool:
    """Return whether the call's result will be put on its span."""
    return call._policy is not None and call._policy.level is Level.FULL


def record_arguments(call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Record what a decorated function was called with."""
    if call._policy is None or call._policy.level is Level.NONE:
        return

    try:
        with _RECORDING:
            template = call._template
            arguments = template.arguments_by_name(args, kwargs)
            content.set_input(call.span, template.kind, content.input_among(arguments, template.kind), call._policy)
    except BaseException as interruption:
        end_call(call, interruption)
        raise


def record_input(call: Call, arguments_or_prompt: object) -> None:
    """Record the arguments or the prompt that a block or a callback was given."""
    if call._policy is None or call._policy.level is Level.NONE or arguments_or_prompt is None:
        return

    try:
        with _RECORDING:
            content.set_input(call.span, call._template.kind, arguments_or_prompt, call._policy)
    except BaseException as interruption:
        end_call(call, interruption)
        raise


def end_call(call: Call, error: BaseException | str | None = None, time_ns: int | None = None) -> None:
    """Record the outcome and the result, and end the span. `error` wins over one that `set_error` was given."""
    span = call.span
    policy = call._policy
    try:
        if policy is not None:
            with _RECORDING:
                _record_end(call, error, policy)
    finally:
        with _ENDING:
            span.end(time_ns)


def _record_end(call: Call, error: BaseException | str | None, policy: ContentPolicy) -> None:
    span = call.span
    if error is None or _is_normal_exit(error):
        error = call._error

    if error is None:
        span.set_attribute(names.OUTCOME, "ok")
    else:
        content.set_failure(span, call._template.kind, error, policy)

    if policy.level is Level.FULL and call._result is not None:
        content.set_output(span, call._template.kind, call._result, policy)


def abandon_call(call: Call, start_ns: int) -> None:
    """End a call whose end never came. The span ends where it started, so that it claims no duration."""
    with _ENDING:
        attributes = base_attributes(call._template.kind, Outcome.UNFINISHED, Timing.UNKNOWN)
        call.span.set_attributes(without_enums(attributes))
        call.span.set_status(trace.StatusCode.ERROR)
        call.span.end(start_ns)


def detach_context(token: Token[Context], attached: Context) -> None:
    """Undo `context.attach(attached)`, even in another task than the one that did it.

    `context.detach` logs an error in that case, which is what happens when another task closes a generator.
    """
    try:
        token.var.reset(token)
    except ValueError:  # The token is from another task.
        if context.get_current() is attached:
            previous = Context() if token.old_value is Token.MISSING else token.old_value
            context.attach(previous)
    except AttributeError:  # The host uses a runtime context that is not built on contextvars.
        context.detach(token)


def _is_normal_exit(error: BaseException | str) -> bool:
    """Return whether the exception only closes a generator, or ends the program with success."""
    if isinstance(error, SystemExit):
        return error.code in (0, None)
    return isinstance(error, GeneratorExit)
