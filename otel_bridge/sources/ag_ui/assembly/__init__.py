"""AG-UI: the events that an agent streams to its user interface, in protocol 0.1 and 1.0 and as servers bend them.

A `Stream` is one response, and cuts it into runs. `RecordingAssembler` feeds it from files, and the live ways feed it directly.
A `Run` hands each event to the part that knows it. The parts open and finish items in the run's `Tree`, which holds a
finished item back for a while, since the truth about a call often comes after its end.
"""
