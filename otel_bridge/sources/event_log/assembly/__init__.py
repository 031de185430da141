"""Turns any log of start and end events, or of single events with a duration, into spans.

Theory of operation
===================

A log from an unknown program promises no order. Its lines may be spread over files, a child may be logged before its
parent, and an export may have the newest line first. So all lines are read before any span is made:

1. A `LogMapping` turns a record into the plain shape (mapping.py), and `read_event` turns that into a `LogEvent`
   (events.py). `FieldCheck` notices the paths of a mapping that find nothing.
2. The events are sorted by time, and each end is paired with its start. That gives `Work` (pairing.py).
3. Each piece of work gets its parent, by id or else by time. Work that is in no round gets an inferred one (trees.py).
4. Each tree that can no longer change goes through the span builder (spans.py).

A span's id is derived from its session, its id or else its name, and its start. The start is always part of it, since
programs number their calls anew in each run.
"""
