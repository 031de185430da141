"""This module holds what applies to the whole process: the TracerProvider, and the content policy of our spans in it.

The settings and the SDK are imported only where they are needed, so that a program that is not traced loads neither.
"""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Literal

from opentelemetry import trace

from otel_bridge import __version__
from otel_bridge.assembly.assembler import Options
from otel_bridge.delivery.otlp import SCOPE_NAME
from otel_bridge.faults.guard import Guard
from otel_bridge.faults.locks import ForkSafeLock
from otel_bridge.faults.signals import let_signals_through_the_sdk
from otel_bridge.instrument.level_choice import choose_level
from otel_bridge.pipeline.configuration import options_from, options_without_settings, policy_from
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level

_log = logging.getLogger("otel_bridge")

_READING_POLICY = Guard("reading its settings, so spans will hold no content")
_READING_OPTIONS = Guard("reading its settings, so the defaults are used")

_configure_lock = ForkSafeLock()
_policy: ContentPolicy | None = None
# These are one tuple, so that no thread sees a provider together with the tracer of another.
_provider_and_tracer: tuple[trace.TracerProvider | None, trace.Tracer | None] = (None, None)


def configure(
    service_name: str | None = None,
    *,
    endpoint: str | None = None,
    content: Literal["none", "summary", "full"] | None = None,
    mask: Sequence[str] | None = None,
) -> trace.TracerProvider:
    """Set up the OpenTelemetry SDK with the durable exporter, and return the TracerProvider in use.

    If the process has a provider already, it stays as it is, and only `content` and `mask` take effect. What is not
    given comes from the environment and config.toml. Invalid settings raise an error that names them, except for the
    standard `OTEL_*` variables, which get a warning.
    """
    from otel_bridge.instrument.sdk_variables import bad_sdk_variables_hidden
    from otel_bridge.settings.load import load_settings
    from otel_bridge.settings.standard import variable_warnings

    global _policy
    settings = load_settings(service_name=service_name, endpoint=endpoint, content=content, mask=mask)
    warnings = variable_warnings(os.environ)
    with _configure_lock.current, bad_sdk_variables_hidden():
        if _policy is None or content is not None or mask is not None:
            _policy = policy_from(settings)
        if content is not None:
            choose_level(settings.content)

        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            from otel_bridge.instrument.provider import make_provider

            for warning in warnings:
                _log.warning(warning)
            trace.set_tracer_provider(make_provider(settings))
        elif endpoint or service_name:
            message = "otel_bridge.configure() kept the existing TracerProvider, with its endpoint and service name."
            _log.warning(message)
    return trace.get_tracer_provider()


def current_policy() -> ContentPolicy:
    """Return the policy that `configure` set, or else that of the environment and config.toml."""
    global _policy
    if _policy is None:
        from otel_bridge.settings.load import load_settings

        with _READING_POLICY:
            _policy = policy_from(load_settings())
        if _policy is None:
            _policy = ContentPolicy(Level.NONE)
    return _policy


def current_options() -> Options:
    """Return the options for an assembler whose spans go to the provider under the current policy."""
    return replace(_configured_options(), level=current_policy().level)


def current_tracer() -> trace.Tracer | None:
    """Return our tracer from the process's provider, or None while the process has none."""
    global _provider_and_tracer
    provider = trace.get_tracer_provider()
    known_provider, tracer = _provider_and_tracer
    if provider is known_provider:
        return tracer

    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        tracer = None
    else:
        let_signals_through_the_sdk()
        tracer = provider.get_tracer(SCOPE_NAME, __version__)
    _provider_and_tracer = (provider, tracer)
    return tracer


@cache
def _configured_options() -> Options:
    from otel_bridge.settings.load import load_settings

    with _READING_OPTIONS:
        return options_from(load_settings())
    return options_without_settings(Level.NONE)
