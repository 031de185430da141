"""The middleware traces the AG-UI responses of an ASGI application."""

import os
from functools import partial

from opentelemetry import context

from otel_bridge.faults.guard import Guard
from otel_bridge.sources.ag_ui.api.asgi import App, HttpExchange, Receive, Scope, Send
from otel_bridge.sources.ag_ui.api.provider import ProviderTracing
from otel_bridge.sources.ag_ui.api.recorder import prepare_folder

_STARTING = Guard("starting to watch an HTTP request")


class TracingMiddleware:
    """This middleware makes a trace of each AG-UI run that `app` streams, through the application's TracerProvider.

    Every byte passes unchanged and at once, and other responses are left alone. `agent` names the runs. `record` is a
    folder to write each stream to. `stall_ms` is the gap between two pieces of text that counts as a stall.
    """

    def __init__(
        self,
        app: App,
        *,
        agent: str | None = None,
        record: str | os.PathLike[str] | None = None,
        stall_ms: float | None = None,
    ) -> None:
        self.app = app
        self._tracing = ProviderTracing(agent, record, stall_ms)
        if record is not None:
            with _STARTING:  # Starlette builds its middleware late, where an error would fail a request.
                prepare_folder(record)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = None
        with _STARTING:
            if scope["type"] == "http" and self._tracing.is_enabled():
                make_tracer = partial(self._tracing.make_tracer, host_context=context.get_current())
                exchange = HttpExchange(scope, receive, send, make_tracer)

        if exchange is None:
            await self.app(scope, receive, send)
        else:
            await exchange.run(self.app)
