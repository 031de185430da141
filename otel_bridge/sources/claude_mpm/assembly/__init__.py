"""Assembles spans from the events that claude-mpm's hooks post to its dashboard.

Theory of operation
-------------------
`unwrap` finds the event in any of three envelopes, and `read_event` reduces it to an `MpmEvent`. `serve` stores events
in that form, and both it and the reader of files hand them to `MpmAssembler`. That drops repeats and passes each event
to its `MpmSession`, which is in one of three states:

    no round   Nothing has happened yet. A prompt opens a round, and other work opens a warm-up.
    open       A round or a warm-up gathers work. `stop`, the next prompt, `session_end` or a long silence closes it,
               together with its open tool calls and subagents.
    closed     The round's span has gone out. Late ends, hook runs and responses still join its trace. A prompt opens
               the next round. So does other new work, which is reported, unless a background subagent explains it.

claude-mpm posts each event from a process or thread of its own, so events that are close in time can swap places. The
run of the prompt hook therefore waits for the next event. If that is not its prompt, the user typed one of
claude-mpm's own commands, and the hook run opens the round.

Starts and ends are separate events, and often share no id. `ToolPairing` and `SubagentPairing` pair them, and mark a
span as a guess where no id decided. A start or an end that stays alone still becomes a span. A subagent in the
background, and the calls that may be its own, stay open past their round.

A session with nothing open is *idle*, and a few ids and numbers describe it fully. Its `SessionCheckpoint` is that
state as it last was, together with the first event that came after it. This is how `serve` goes on after a crash.

The assembler has no clock. A session is closed when a later event, a sweep or `advance` shows that its `deadline_ns`
has passed.
"""
