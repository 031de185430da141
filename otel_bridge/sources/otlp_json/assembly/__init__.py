"""This package reads finished spans: our own and other tracers', as OTLP/JSON or as Jaeger's page downloads them.

Theory of operation
-------------------

The spans in such a file are finished, so each is given out as soon as it is read. Users' text goes back into
`summary`, `error` and `content`, so that the content level applies to it again. `assembly.other_tracers` does that for
the spans of other tracers. For a view, `held_traces` first gathers each trace, so that it can be reconciled.

The only other state is that of span ids. An id is in one of three states:

- *Unknown*: nothing has named it yet.
- *Missing*: one of our spans names it as its parent, and the span itself has not come. This is usual, since
  children are written before their parents.
- *Seen*: the span was read, or a placeholder was made for it. Another span with this id is a duplicate.

An id moves from missing to seen when its span is read. A file that was cut short has lost the parents, so `close`
makes a placeholder for each id that is still missing. `advance` never does, since the file may still grow.
"""
