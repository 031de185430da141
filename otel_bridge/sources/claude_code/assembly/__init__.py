"""This package turns a Claude Code session into spans. The transcript says what happened, and hooks sharpen the times.

Theory of operation
-------------------

`ClaudeCodeSession` (session.py) takes the rows of each file in file order. Rows of different files, and hook events,
may come in any order, provided that a cause comes before its effect. It reads no clock: `advance` is told the time.

    rows ---> RowRouter -+-> Rounds -----> Conversation -+
                         +-> Subagents --> Conversation -+-> the span builder
                         +-> SideCalls ------------------+
    stream --> StreamRows  (stand-in rows for the output of a headless run; they go to the router)
    hooks -+-> HookTimes   (times, which the parts above look up)
           +-> HookSpans   (runs of the user's own hooks)
           +-> HookRows    (stand-in rows for work that no transcript confirms; they go to the router)

The router passes user rows to `AgentInputs` (inputs.py), which decides what a prompt or a notification begins or ends.

A `Conversation` (conversation.py) is the work of one agent. It pairs calls with results by id, and is in one of three
states. A prompt starts it off as *working*, and any further response or result moves it back there.

    working    A tool call is open, or the model owes a reply.
    settled    The model has answered and asked for no tool. The turn may be over, or a Stop hook may continue it.
    ended      A row has stated an outcome: an interrupt, a rejected call, or an API error after the last retry.

The main agent's round (rounds.py) is in one of these states:

    none       No prompt has been read. Work goes into a warm-up trace, which ends at the first prompt or after an hour.
    open       A prompt opened it. A local command, `!ls` or a wake-up opens one only once the model answers.
    ending     It is open, but `may_be_over` is set: there is an end marker that more rows can follow. Work unsets it.
    closed     Its span has gone out. Late work still becomes its children, until the next round opens.

Every way in which a round ends goes through `Rounds.finish`:

    1. An end marker: a `turn_duration` row, or a `stop_hook_summary` row by which no hook continued the turn.
    2. The next prompt. The round before it ends as it stands, unless both were delivered together (`Rounds.join`).
       A hook that stops the prompt ends its round too, as denied.
    3. A local command or `!ls` while the conversation is settled, or a manual compaction.
    4. A `cost-state` row, which the process writes as it exits, if settled. Otherwise the round becomes *ending*.
    5. Silence (`Rounds.deadline_ns`): 2 seconds if *ending* or *ended*; 5 seconds after a Stop hook, in versions that
       may write no summary; otherwise an hour, or 24 hours with a call open. A round that waits for a subagent stays.
    6. `close`: 2 seconds after a SessionEnd hook, when the live follower sees that the process has died, or when the
       reader is told that no more input will come.

The outcome is the stated one if *ended*, `ok` if *settled*, and `unfinished` if *working*. An end marker makes it `ok`
unless a call is open. Open calls and unanswered requests end with their round, as interrupted or unfinished.

A subagent (subagents.py) has one run for each time that it is started or revived. A run ends with the result of a call
that waited for it, with the notification about one in the background, after the same silence, or at `close`.

The agents of a workflow and teammates find their call in launches.py. A teammate with a process of its own is a session
of its own, whose turns `work_for` puts under that call.

The time of people (waits.py) and of the hooks that rows record (recorded_hooks.py) is told from that of tools. Several
rows bear on one such span, so it is made when the model next answers or the turn ends.

Forks and resumes copy rows. Each span id is claimed once among sessions that share history, and a copy makes no span.
Where a gateway repeats its ids, repeated_ids.py tells new work from a copy, and hook_call_ids.py does so for hooks.

The `CostLedger` (costs/) adds what the totals in `cost-state` rows have beyond the recorded model calls.

`save` succeeds only while nothing is open. It keeps the turn number, the ledger, and ids for later links.
"""
