"""claude-mpm: the events that its hooks post to its dashboard, from a file or from `otel-bridge serve`.

`read_event` turns a record in any envelope into an `Event`. A `Session` cuts its events into rounds, and has `Tools`
and `Delegations` pair their halves.
"""
