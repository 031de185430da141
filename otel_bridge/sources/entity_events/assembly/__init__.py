"""This package assembles spans from the start and end events of the Abstractions framework, and of buses like it.

Theory of operation
-------------------

An *operation* is a start event and an end event, and becomes one span. Events name their parent's start, but no id ties
an end to its own start. They also come in any order: a child can be logged before its parent, or after the end of its
root. So the assembler decides nothing when an event arrives. It only holds the event:

    feed()              the event's tree is final
    ------>   HELD   ------------------------------>   FINISHED
                                                       The spans are given out. Only the ids are remembered.

From time to time, all held events are sorted by time, paired and nested into trees afresh. That is why the order of
arrival changes no span. A tree is *complete* if no event is known to be missing from it. When it is final depends on
what made the assembler look:

    occasion                       a complete tree is final          any other tree is final
    advance(): input has paused    a second after its last event     after `max_silence_ns` without an event
    a sweep: many events are held  once `WINDOW` events have passed  after both that many events and that silence
    close(), or too many are held  at once                           at once

The events of a tree that is not final stay held. An event that comes after its parent was finished joins that trace by
the remembered ids. A parent that never comes gets a placeholder, so that no span lacks its parent.

A final tree passes through these modules:

    events       reads a record, and decides whether it is a start or an end.
    pairing      finds the start that belongs to each end.
    trees        nests the `operations`, adds placeholders, and settles their times.
    spans        makes a span of each operation.
    calls        describes the operations that are function calls. It uses `entities` to read arguments, `patterns` to
                 classify what went in and came out, and `phases` to say where the time went.
    assembler    holds the state above, links each call to those that produced its inputs, and reports findings.

Events lack signatures, values and error texts. The live subscriber looks these up and attaches them as *notes*, under
the key `otel_bridge`. Everything here works without notes, and then marks more as unknown.
"""
