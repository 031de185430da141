"""claude-mpm: the events that its hooks post to its dashboard, from a file or from `otel-bridge serve`.

`read_event` turns a record in any envelope into an `Event`. A `Session` cuts its events into rounds, and has `Tools`
and `Delegations` pair their halves.
"""

from otel_bridge.sources.assembler import Format
from otel_bridge.sources.claude_mpm.envelopes import first_time, is_event
from otel_bridge.sources.claude_mpm.sessions import Sessions

FORMAT = Format(is_event, Sessions, order=lambda file: (first_time(file.first), file.path))
