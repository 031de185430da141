"""These functions start and end the span of one call. None of them raises a fault into the host.

The host's own signal handler may raise in them. The span is then ended, since nobody else would end it.

They are not methods of `Call`, because that class is public and every method of it would be too.
"""

import time
from collections.abc import Mapping
from contextvars import Token
from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context

from otel_bridge.assembly.turns import timing_without_end
from otel_bridge.faults.guard import Guard
from otel_bridge.instrument import content
from otel_bridge.instrument.configuration import current_options, current_policy, current_tracer
from otel_bridge.instrument.responses import Response
from otel_bridge.instrument.runs import OpenRun, model_call_record, place_in_session, run_in
from otel_bridge.instrument.snapshot import snapshot
from otel_bridge.instrument.template import SpanTemplate
from otel_bridge.model import names
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.prices import billed_name
from otel_bridge.model.span import Attributes, Kind, Outcome, base_attributes, without_enums
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level

# Under this key, the context carries the attributes that a span passes on to our spans below it.
_INHERITED_ATTRIBUTES = context.create_key("otel_bridge.inherited_attributes")

_RUN_KINDS = (Kind.ROUND, Kind.AGENT)

_STARTING = Guard("starting a span")
_RECORDING = Guard("recording content")
_READING_USAGE = Guard("reading the usage of a model call")
_COUNTING = Guard("adding up tokens and cost")
_ENDING = Guard("ending a span")


class Call:
    """A `with` block gives a `Call`, through which it can report its result, its failure or its tokens.

    `span` is the OpenTelemetry span, for attributes and events of your own.
    """

    __slots__ = (
        "_context",
        "_error",
        "_parent",
        "_policy",
        "_response",
        "_result",
        "_run",
        "_start_ns",
        "_template",
        "span",
    )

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
        self._parent: Context | None = None
        self._start_ns = 0
        self._response: Response | None = None  # A model call has one, and so does any call that was given usage.
        self._run: OpenRun | None = None  # A round or an agent has one.

    def set_result(self, result: object) -> None:
        """Say what the block produced. It is recorded at the content level `full`.

        If a model call's result is a response, its usage is read as by `set_usage`.
        """
        self._result = result
        if self._response is not None and self._template.kind is Kind.MODEL:
            with _READING_USAGE:
                self._response.read(result)

    def set_usage(
        self,
        usage: object = None,
        /,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
    ) -> None:
        """Say how many tokens a model call took. Its cost follows from them.

        `usage` is an Anthropic or OpenAI response, its `usage`, or any event of its stream, as an object or a dict.
        `input_tokens` includes the cached tokens, and `output_tokens` includes reasoning. Counts are running totals,
        so a later call updates an earlier one.
        """
        if self._policy is None:
            return

        with _READING_USAGE:
            response = self._response = self._response or Response(self._start_ns)
            response.set_counts(
                {
                    "input": input_tokens,
                    "output": output_tokens,
                    "cache_read": cache_read_tokens,
                    "cache_write": cache_write_tokens,
                    "reasoning": reasoning_tokens,
                }
            )
            if usage is not None and not response.read(usage) and not response.is_streamed:
                raise BridgeError(f"set_usage found no tokens in a {type(usage).__name__}. Pass them by keyword")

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
        kind = template.kind
        span_kind = trace.SpanKind.CLIENT if kind is Kind.MODEL else trace.SpanKind.INTERNAL
        start_ns = time.time_ns() if time_ns is None else time_ns
        span = tracer.start_span(template.name, parent, span_kind, attributes, start_time=start_ns)

        span_context = trace.set_span_in_context(span, parent)
        if template.inherited_attributes:
            passed_on = (inherited or {}) | template.inherited_attributes
            span_context = context.set_value(_INHERITED_ATTRIBUTES, passed_on, span_context)

        call = Call(template, span, span_context, policy if span.is_recording() else None)
        call._parent = parent
        call._start_ns = start_ns
        if kind in _RUN_KINDS:
            _open_run(call, span_context)
        elif kind is Kind.MODEL and call._policy is not None:
            call._response = Response(start_ns)
        return call
    return None


def _open_run(call: Call, span_context: Context) -> None:
    """Have the model calls below a round or an agent counted, and give a round its place in its session."""
    template = call._template
    enclosing = run_in(call._parent) if template.kind is Kind.AGENT else None
    call._run = OpenRun(call.span.get_span_context().trace_id, enclosing)
    call._context = call._run.put_into(span_context)
    if template.kind is Kind.ROUND and template.session is not None:
        place_in_session(call.span, str(template.session))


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


def record_attributes(call: Call, attributes: Mapping[str, object] | None) -> None:
    """Put the user's own attributes on the span. They are labels, so they are masked and leave at every level."""
    if attributes and call._policy is not None:
        with _RECORDING:
            masked = call._policy.masked_tree(snapshot(dict(attributes)))
            call.span.set_attributes({name: value for name, value in masked.items() if value is not None})


def record_chunk(call: Call, item: object) -> None:
    """Take an item that a decorated generator yields. That of a model call is a chunk of the response."""
    if call._response is not None:
        with _READING_USAGE:
            call._response.note_chunk()
            call._response.read(item)


def end_call(call: Call, error: BaseException | str | None = None, time_ns: int | None = None) -> None:
    """Record the outcome and the result, and end the span. `error` wins over one that `set_error` was given."""
    span = call.span
    policy = call._policy
    try:
        if policy is not None:
            if call._response is not None or call._run is not None:
                if time_ns is None:
                    time_ns = time.time_ns()  # Looking up a price is no part of the call.
                with _COUNTING:
                    _record_usage(call, policy, time_ns, has_failed=bool(error or call._error))
            with _RECORDING:
                _record_end(call, error, policy)
    finally:
        with _ENDING:
            span.end(time_ns)


def _record_usage(call: Call, policy: ContentPolicy, end_ns: int, *, has_failed: bool) -> None:
    """Record a call's own tokens and cost, count them towards the runs around it, and record a run's totals."""
    if call._response is not None:
        attributes = _describe_response(call, call._response)
        policy.clean(attributes)
        call.span.set_attributes(without_enums(attributes))
        if run := call._run or run_in(call._parent):
            attributes[names.KIND] = Kind.MODEL
            attributes[names.OUTCOME] = Outcome.ERROR if has_failed else Outcome.OK
            parent_id = trace.get_current_span(call._parent).get_span_context().span_id
            span_context = call.span.get_span_context()
            run.add_model_call(model_call_record(span_context, parent_id, call._start_ns, end_ns, attributes))

    if call._run is not None:
        call.span.set_attributes(call._run.totals())


def _describe_response(call: Call, response: Response) -> Attributes:
    attributes = response.labels()
    if usage := response.usage():
        requested = call._template.attributes
        usage.is_sum = call._template.kind is not Kind.MODEL
        model = billed_name(str(requested.get(names.REQUEST_MODEL, "")), response.model)
        cost = current_options().cost_of(usage, model, call._start_ns, str(requested.get(names.PROVIDER, "")))
        usage.describe(attributes, cost)
    return attributes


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


def abandon_call(call: Call, last_heard_ns: int) -> None:
    """End a call whose end never came. The span ends with the last sign of life, which may be its own start."""
    if call._run is not None:
        with _COUNTING:
            call.span.set_attributes(call._run.totals())
    with _ENDING:
        attributes = base_attributes(
            call._template.kind, Outcome.UNFINISHED, timing_without_end(call._start_ns, last_heard_ns)
        )
        call.span.set_attributes(without_enums(attributes))
        call.span.set_status(trace.StatusCode.ERROR)
        call.span.end(last_heard_ns)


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
