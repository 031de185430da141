"""This package traces AG-UI streams as they pass, without changing or delaying them.

A `StreamTracer` follows one stream. It stamps each event with its time of arrival, gives it to the assembler and to
the recorder, and submits the finished spans to a pipeline. Three things feed it:

- `wrapper` feeds it the items of an iterator.
- `middleware` feeds it an application's HTTP response, through an `HttpExchange` from `asgi`.
- The proxy, in the package beside this one, feeds it another server's response in the same way.

The first two run inside the host, and `provider` is their sink: the host's own TracerProvider. The proxy's sink is the
outbox.
"""
