"""Our own OTLP/JSON files, read back into the spans that they were written from.

Users' text goes back into `summary`, `error` and `content`, so that the content level applies to it again. The spans
of other tracers are counted and left out: nothing says which of their attributes are such text.
"""
