"""These functions put a call's input, result and failure on its span, as far as the content policy allows."""

import json
import sys
import traceback
from collections.abc import Mapping
from itertools import islice
from typing import Any

from opentelemetry import trace

from otel_bridge.faults.signals import reraise_if_from_signal
from otel_bridge.instrument.snapshot import snapshot
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Kind, Outcome, Timing, base_attributes, without_enums
from otel_bridge.privacy.content import ContentPolicy, text_message
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import names_a_secret

# The text that these take and give is a message, not an argument or a result.
_AGENT_KINDS = (Kind.ROUND, Kind.AGENT)

# A summary keeps one line, and the host would feel the masking of megabytes. Each of these is more than fits on a line.
_SUMMARY_INPUT_CHARS = 20_000
_SUMMARY_INPUT_KEYS = 50
_SUMMARY_INPUT_ITEMS = 100


def input_among(arguments: Mapping[str, Any], kind: Kind) -> object:
    """Return what to record as the input of a decorated function.

    That is the prompt if the function is an agent whose only argument is text, and otherwise all the arguments.
    """
    if kind not in _AGENT_KINDS or len(arguments) != 1:
        return arguments

    name, value = next(iter(arguments.items()))
    # A secret has to keep its name, because the name is what gets it masked.
    if type(value) is str and not names_a_secret(name):
        return value
    return arguments


def set_input(span: trace.Span, kind: Kind, arguments_or_prompt: object, policy: ContentPolicy) -> None:
    """Record a summary of the input, and at the level `full` the input itself. Do not call this at `none`."""
    value = snapshot(arguments_or_prompt)
    attributes: Attributes = {}
    if summary := _summarize(value, policy):
        attributes[names.SUMMARY] = summary

    if policy.level is Level.FULL:
        if kind in _AGENT_KINDS and isinstance(value, str):
            content = {names.INPUT_MESSAGES: [text_message("user", value)]}
        elif kind is Kind.TOOL:
            content = {names.TOOL_ARGUMENTS: value}
        else:
            content = {names.ARGUMENTS: value}
        attributes.update(policy.content(content))

    span.set_attributes(attributes)


def set_output(span: trace.Span, kind: Kind, result: object, policy: ContentPolicy) -> None:
    """Record the result. Call this only at the level `full`."""
    value = snapshot(result)
    if kind in _AGENT_KINDS and isinstance(value, str):
        content = {names.OUTPUT_MESSAGES: [text_message("assistant", value, "stop")]}
    elif kind is Kind.TOOL:
        content = {names.TOOL_RESULT: value}
    else:
        content = {names.RESULT: value}

    attributes = policy.content(content)
    if names.TRUNCATED in attributes:
        # The input may have been cut too, and must stay on the list. Only the SDK's spans can be read back.
        recorded: Any = getattr(span, "attributes", None) or {}
        attributes[names.TRUNCATED] = [*recorded.get(names.TRUNCATED, ()), *content]
    span.set_attributes(attributes)


def set_failure(span: trace.Span, kind: Kind, error: BaseException | str, policy: ContentPolicy) -> None:
    """Record the outcome of a call that failed or was interrupted, with the message and the stack trace if allowed."""
    error_type = policy.label(type(error).__qualname__) if isinstance(error, BaseException) else ""
    outcome = Outcome.INTERRUPTED if _is_interruption(error) else Outcome.ERROR
    attributes = without_enums(base_attributes(kind, outcome, Timing.MEASURED, error_type))
    del attributes[names.TIMING]  # The span has its timing already, and that may not be `measured`.
    span.set_attributes(attributes)
    if names.ERROR_TYPE not in attributes:  # An interruption counts as a failure only for a tool.
        return

    message = "" if policy.level is Level.NONE else _message_of(error)
    description = policy.line(message[:_SUMMARY_INPUT_CHARS])
    span.set_status(trace.StatusCode.ERROR, description or None)

    if policy.level is Level.FULL and isinstance(error, BaseException):
        details = {
            names.EXCEPTION_TYPE: error_type,
            names.EXCEPTION_MESSAGE: message,
            names.EXCEPTION_STACKTRACE: "".join(traceback.format_exception(error)),
        }
        span.add_event(names.EXCEPTION, policy.content(snapshot(details)))


def _is_interruption(error: BaseException | str) -> bool:
    if isinstance(error, KeyboardInterrupt):
        return True

    # asyncio is slow to import, and a program that has not imported it cannot have been cancelled by it.
    cancelled_error = getattr(sys.modules.get("asyncio"), "CancelledError", None)
    return cancelled_error is not None and isinstance(error, cancelled_error)


def _message_of(error: object) -> str:
    try:
        return str(error)
    except Exception as failure:  # The host's own `__str__` may fail.
        reraise_if_from_signal(failure)
        return ""


def _summarize(value: Any, policy: ContentPolicy) -> str:
    """Return one masked line, such as `city="Porto", days=3`."""
    if isinstance(value, str):
        return policy.line(value[:_SUMMARY_INPUT_CHARS])

    masked = policy.masked_tree(_shorten_for_summary(value))
    if not isinstance(masked, dict):
        return policy.line(json.dumps(masked, ensure_ascii=False))

    pairs = [f"{name}={json.dumps(item, ensure_ascii=False)}" for name, item in masked.items()]
    return policy.line(", ".join(pairs))


def _shorten_for_summary(value: Any) -> Any:
    if isinstance(value, str):
        return value[:_SUMMARY_INPUT_CHARS]
    if isinstance(value, dict):
        return {name: _shorten_for_summary(item) for name, item in islice(value.items(), _SUMMARY_INPUT_KEYS)}
    if isinstance(value, list):
        return [_shorten_for_summary(item) for item in value[:_SUMMARY_INPUT_ITEMS]]
    return value
