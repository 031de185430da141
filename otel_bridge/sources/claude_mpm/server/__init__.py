"""`otel-bridge serve`: takes the posts of claude-mpm's hooks.

The `app` has the `Receiver` put each event into the `Journal` before it answers. The `Processor` feeds the journal to
the assembler and its spans to the outbox, and only then deletes events. After a crash it feeds again what is left.
That gives the same span ids, which the outbox does not take twice.
"""
