"""Round logs: the `sse_lines.jsonl` of a Claude Code that was patched to log every event of the model's stream.

The `Log` sends each line to its `Process`, which cuts rounds at prompts and never trusts the `round` field. `Claims`
checks that field. A response and its tool calls belong to the round in which the response began.
"""

from otel_bridge.sources.assembler import Format
from otel_bridge.sources.round_log.lines import first_time, is_line
from otel_bridge.sources.round_log.log import Log

FORMAT = Format(is_line, Log, order=lambda file: (first_time(file.first), file.path))
