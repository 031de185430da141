"""This package makes sense of the spans that other tracers made, such as Pydantic AI, OpenInference or an HTTP server.

Theory of operation
-------------------

There are two steps, because spans arrive one by one and a backend cannot update any.

1. `adoption` works on one span, as it is read from a file or passes our exporter. `conventions` tells its kind, model,
   tokens and session, which are added under our names. Every attribute that is not known to be free of text moves to
   where the content policy applies. The span keeps its ids, its name and its parent.
2. `reconciling` works on a whole trace, and only for the views. It gives the trace the shape that our own sources give:
   the outermost agent is a round, each call is one span however many layers traced it (`duplicates`), and rounds and
   agents have totals in which each token counts once.

What is stored or sent has passed the first step alone, so no span is lost to the second.
"""
