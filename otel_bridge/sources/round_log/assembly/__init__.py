"""Round logs: the `sse_lines.jsonl` of a Claude Code that was patched to log every event of the model's stream.

The `Log` sends each line to its `Process`, which cuts rounds at prompts and never trusts the `round` field. `Claims`
checks that field. A response and its tool calls belong to the round in which the response began.
"""
