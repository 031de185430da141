"""What holds for the whole process: the TracerProvider, and the content policy of the spans that we make in it."""

import logging
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from opentelemetry import trace

from otel_bridge import __version__
from otel_bridge.delivery.otlp import SCOPE_NAME
from otel_bridge.faults.guard import Guard
from otel_bridge.model import names
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level

if TYPE_CHECKING:
    from otel_bridge.settings.load import Settings

_READING_SETTINGS = Guard("reading its settings, so spans will hold no content")
_configuring = threading.Lock()
_policy: ContentPolicy | None = None
_tracing: tuple[object, trace.Tracer | None] = (None, None)  # a provider, and our tracer from it


def configure(
    service_name: str | None = None,
    *,
    endpoint: str | None = None,
    content: Literal["none", "summary", "full"] | None = None,
    mask: Sequence[str] | None = None,
) -> trace.TracerProvider:
    """Set up the OpenTelemetry SDK with the durable exporter, and return the TracerProvider in use.

    If the process has a provider already, it stays as it is, and only `content` and `mask` take effect. What is not
    given comes from the environment and config.toml. Invalid settings raise an error that names them.
    """
    from otel_bridge.settings.load import load_settings

    global _policy
    settings = load_settings(service_name=service_name, endpoint=endpoint, content=content, mask=mask)
    with _configuring:
        if _policy is None or content is not None or mask is not None:
            _policy = _policy_of(settings)
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(_new_provider(settings))
        elif endpoint or service_name:
            message = "otel_bridge.configure() kept the existing TracerProvider, with its endpoint and service name."
            logging.getLogger("otel_bridge").warning(message)
    return trace.get_tracer_provider()


def current_policy() -> ContentPolicy:
    """That of `configure`, or else of the environment and config.toml."""
    global _policy
    if _policy is None:
        from otel_bridge.settings.load import load_settings

        with _READING_SETTINGS:
            _policy = _policy_of(load_settings())
        _policy = _policy or ContentPolicy(Level.NONE)
    return _policy


def current_tracer() -> trace.Tracer | None:
    """None while the process has no provider."""
    global _tracing
    provider = trace.get_tracer_provider()
    (known, tracer) = _tracing
    if provider is not known:
        is_real = not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
        tracer = provider.get_tracer(SCOPE_NAME, __version__) if is_real else None
        _tracing = provider, tracer
    return tracer


def _policy_of(settings: "Settings") -> ContentPolicy:
    return ContentPolicy(settings.content, settings.mask, cache_write_name=settings.cache_write_name)


def _new_provider(settings: "Settings") -> trace.TracerProvider:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    from otel_bridge.instrument.exporter import OutboxExporter

    service = {names.SERVICE_NAME: settings.service_name} if settings.service_name else {}
    provider = TracerProvider(resource=Resource.create(settings.resource_attributes | service))
    provider.add_span_processor(OutboxExporter(settings).processor())
    return provider
