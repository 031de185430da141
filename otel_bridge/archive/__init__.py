"""The archive keeps finished spans on this machine, so that the views need no backend and outlive an agent's files.

Theory of operation
-------------------

The archive is one SQLite file, apart from the outbox. Its unit is the **chunk**: some spans of one trace, with their
summaries in a column of their own, so that those can be erased. A chunk has one of two origins.

* A **live** chunk comes from the worker, the exporter, `serve` or `proxy`. It is only ever appended.
* A **file** chunk comes from a job that read an agent's history. When the job is read again, its chunks of a trace
  replace the earlier ones, in the transaction that also notes how far its files were read.

A trace is the merge of its chunks, which `merging` describes. Nothing is merged on the way in, so writers cannot
disturb each other, and a process that is killed leaves either all of its transaction or none.

The table of **rounds** is an index, derived from the chunks. A write only marks its traces as stale, and the next
reader indexes them again.

The **horizon** is the time before which nothing is kept. It follows `archive_days`, and moves on when the file is at
its cap. A history file with older work is never noted as read, so the views go on reading that work from it.

The archive is a convenience. Every failure is an `ArchiveError`, after which a view reads the files instead.
"""
