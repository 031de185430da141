"""Turns AG-UI events, which an agent streams to its user interface, into spans.

It reads protocol 0.1 and 1.0, and the ways in which real servers depart from them. It does no I/O and reads no clock.

Theory of operation
===================

Events pass through three layers:

1. Something gives each event a time. For files that is `RecordingAssembler`, which looks for the times in the events
   themselves (timestamps.py). The middleware, the wrapper and the proxy use the time of arrival.
2. A `ResponseStream` cuts one response of a server into runs, and finds the request of each.
3. A `RunAssembler` makes one trace of one run. It hands each event to the tracker for that family of events
   (dispatch.py). The trackers open and finish `SpanDraft`s in the run's `RunTree`.

A draft has three states (tree.py):

    open --finish--> held --30 s, 256 later drafts, or the run is closed--> emitted
      ^               |
      +----reopen-----+

A finished draft is held, because the truth about it often comes after its end. A later event may say that a tool call
failed, that a failure was really an interrupt, or that a message goes on. An emitted span never changes.

A run has three states too (ending.py):

    running --RUN_FINISHED, RUN_ERROR, or the stream breaks off--> ended --next run, or end of stream--> closed

When a run ends, its outcome is decided, and each draft that is still open gets an outcome to match. The run's own span
is emitted only when the run is closed, since a RUN_ERROR may still follow RUN_FINISHED. A run that is closed without
having ended is unfinished.

Only a `ThreadState` outlives its run (threads.py). It gives the next run on the thread its turn number, its link, and
the interrupts and tool calls that still wait for an answer.

Servers run this code for weeks, so the table of threads is bounded. Within a run, whatever would grow with each message
or tool call is bounded as well. Everything else is freed with the run.
"""
