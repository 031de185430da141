"""This package runs inside other people's hooks and Agent SDK programs. `otel_bridge.claude_code` makes it public.

`decorator` and `sdk` send no span themselves. They write events to the spool as our own hook does, and the worker
assembles them and passes the spans through its pipeline. `round_data` sends nothing at all: it reads the end of a
transcript, and hands the round back to its caller.

A hook is a new process each time, so whatever is slow to import is imported only where it is needed.
"""
