"""This package turns the records of Codex into spans.

Theory of operation
-------------------

Codex writes one *rollout* for each *thread*. A session is a root thread with all its subagents, which are threads too.
A thread's work is a series of *turns*. One of the root thread is a round, and one of any other is a subagent's run.

    session.py      takes the lines of all threads in the order of their times, and the hook events
    thread.py       leaves out what a fork has copied, and finds where each turn begins and ends
    turn.py         makes the span of a turn, and has the next two make its children
    responses.py    gathers the items of each response, and gives it its usage once
    calls.py        pairs each tool call with its item and its output; scripts.py finds the script of an inner call
    subagents.py    puts each turn of a subagent under the call that caused it

The formats differ in what they record, and the code goes by the records that it meets, never by a version number:

    format         turns               usage                         a call's own times
    paginated      `task_started`      `token_usage_record`, if any  `item_completed`
    legacy         `task_started`      `token_count`                 only a length, in its output
    without turns  each prompt         `token_count`                 the same
    bare items     each prompt         none                          no times at all

Hook events add what no rollout has: when a request was made, why it failed, and that a person was asked
(hook_facts.py), and the runs of the user's own hooks (hook_spans.py). A session without a rollout is assembled from
lines that hook_replay.py makes of its events. The output of `codex exec --json` has a small assembler of its own in
exec_stream.py.
"""

SERVICE = "codex"
