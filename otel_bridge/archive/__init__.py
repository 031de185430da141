"""The archive keeps finished spans on this machine, so that the views need no backend and outlive an agent's files.

Theory of operation
-------------------

The archive is one SQLite file (`database`), apart from the outbox. Its unit is the **chunk** (`chunks`): some spans of
one trace, with their summaries in a column of their own, so that those can be erased. A chunk has one of two origins.

* A **live** chunk comes from the worker, the exporter, `serve` or `proxy`, through `sink`. It is only ever appended.
* A **file** chunk comes from a job that read an agent's history, through `intake`. When the job is read again, its
  chunks of a trace replace the earlier ones, in the transaction that also notes the state of its files (`jobs`).

A job may give a **checkpoint**, from which a later command reads on. The chunks after it are the job's **tail**. Such a
reading replaces the tail and appends the rest, provided that no other process has moved the checkpoint meanwhile.

A trace is the merge of its chunks (`merging`). Nothing is merged on the way in (`writing`), so writers cannot disturb
each other, and a process that is killed leaves either all of its transaction or none.

The table of **rounds** is an `index`, derived from the chunks. A chunk that is a whole trace brings its own rows. Any
other write marks its trace as stale, and the next reader (`reading`) indexes that again. The views see it through
`store`, which lays open work over it. Each write gives the trace a new **revision**, by which `report` knows whether
the partial `sums` that it has left still hold.

Each session's settings give the **terms** on which it is kept (`terms`). The **horizon** is the time before which
nothing is kept. It follows `archive_days`, and moves on when the file is at its cap (`tidying`). A history file with
older work is never noted as read, so the views go on reading that work from it.

The archive is a convenience. Every failure is an `ArchiveError`, after which a view reads the files instead.
"""
