"""Assembles spans from a round log, the `sse_lines.jsonl` of a Claude Code that logs every event of the model's stream.

Theory of operation
-------------------
One log interleaves many sessions and processes. `RoundLogAssembler` drops repeated lines, reads the time of each line
and hands it to the `LoggedProcess` of its session and process id. The process cuts rounds at prompts. It never trusts
the `round` field of a line, which `RoundFieldChecker` only checks.

A round (`LoggedRound`) passes through three states:

    current   It begins at `user_prompt`. Work before the first prompt begins a warm-up instead. New responses
              belong to the current round.
    ending    Its turn is over, because of `stop`, `turn_end`, the next prompt, `session_end` or a long silence. It
              waits for the responses and tool calls that began in it.
    closed    Its span has gone out. Work that comes before the next prompt still goes into its trace.

A response (`StreamedResponse`) is open from `message_start` to `message_stop`, and is found by its request id. The log
does not hold the request, so `RequestTimes` infers its time from the last prompt, tool call or result. A tool call
(`StreamedToolCall`) is open from the block in which the model writes it to its `tool_result`. Both stay in the round
in which the response began. A start without an end, or an end without a start, still becomes a span and is reported.

A stream does not name its agent. A response that begins while Task calls are open therefore holds its span back until
the result of one of its own calls can name the Task call. If none does, it goes under the only open Task call as a
guess, or else under the round. A subagent gets a span only if some response goes under it.

The assembler has no clock. A process is closed when a later line, a sweep or `advance` shows that its `deadline_ns`
has passed.
"""
