"""`otel-bridge proxy` stands in front of one AG-UI server, passes everything on, and traces the runs.

`server` puts the parts together. `forwarding` is the ASGI application, which asks `upstream` where a request may go.
It shows each response to a stream tracer from `tracing`, whose spans a thread stores in the outbox.
"""
