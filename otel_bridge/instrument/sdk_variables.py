"""The SDK raises on some bad `OTEL_*` values, even while it is imported. This module keeps those from it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from otel_bridge.faults.signals import reraise_if_from_signal
from otel_bridge.settings.standard import standard_variable

_LIMITS = (
    "OTEL_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_LINK_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_SPAN_EVENT_COUNT_LIMIT",
    "OTEL_SPAN_LINK_COUNT_LIMIT",
)
_PROVIDER = "OTEL_PYTHON_TRACER_PROVIDER"
_RESOURCE_ATTRIBUTES = "OTEL_RESOURCE_ATTRIBUTES"

_log = logging.getLogger("otel_bridge")


@contextmanager
def bad_sdk_variables_hidden() -> Iterator[None]:
    """Warn of the variables that the SDK would fail on, and unset them for the length of a `with` block."""
    hidden = {name: os.environ.pop(name) for name in list(_bad_variables())}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _bad_variables() -> Iterator[str]:
    for name in _LIMITS:
        text = os.environ.get(name, "").strip()
        if text and not text.removeprefix("+").isdecimal():
            _log.warning("%s must be a whole number from 0 up. It is ignored.", name)
            yield name

    try:
        trace.get_tracer_provider()
    except Exception as error:
        reraise_if_from_signal(error)
        _log.warning("%s names no provider that can be loaded. It is ignored.", _PROVIDER)
        yield _PROVIDER

    # The SDK would use a part of this one, though its warning says that it is ignored.
    if _RESOURCE_ATTRIBUTES in os.environ and not standard_variable("resource_attributes", os.environ):
        yield _RESOURCE_ATTRIBUTES
