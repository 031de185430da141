"""The worker is the detached process that turns spooled hook events and growing histories into spans.

Theory of operation
===================

One worker runs for each state folder, and serves every agent. It holds `worker.lock`, which it inherits from the hook
that starts it. It knows an agent only through `extension.live.Live`.

A step (`loop.py`) comes ten times a second while events arrive, and twice a second otherwise:

1. Each session *looks* at how far its history reaches.
2. The spool is read. Each event is identified, redacted and appended to its session's journal. Only then is its spool
   file deleted.
3. Each session *reads* its events, and its history as far as it looked. An agent runs a hook before it writes the
   record that the hook is about, so this order means that no record is read without its events.
4. Finished spans pass their session's pipeline into the outbox, from which a thread for each destination delivers them.
   They also go into the archive, for which nothing ever waits.
5. A session with no open work replaces its journal by a checkpoint, once the outbox has all its spans.

So at every moment an event is in the spool, in a journal, or behind a checkpoint. After a crash the journal is played
again. That gives the same span ids, and the outbox takes each id once.

A session (`session.py`) goes by its agent and its id, and is in one of these states:

    state    in memory   journal   what moves it on
    unknown  no          none      an event makes it open
    open     yes         .open     it is idle once all its work has ended: by its own records, by a deadline, or
                                   because the agent's process has gone
    idle     yes         .idle     an event or a new record makes it open; after `idle_seconds` it rests
    resting  no          .idle     an event makes it open, from its checkpoint; after 30 days it is unknown

Settings belong to the session, and the worker's own variables say nothing about any. Each event brings its session's
variables and working directory (`origins.py`), from which the session's settings follow (`routes.py`). Sessions that
send to one account share a destination (`destinations.py`).

A session's time is that of its latest record plus the time since, by a monotonic clock. So neither a change of the
system's clock nor a backlog of old events closes anything early.

The process (`entry.py`, `lifecycle.py`) ends in one of three ways:

- *Idle*: nothing is open, and nothing has happened for `idle_seconds`. Spans that wait keep it for up to an hour.
- *Outdated*: config.toml, the package or the launcher has changed. It starts its successor.
- *Stopped*: it got SIGTERM, its state folder has gone, or it could not work and no remedy came within a minute.

An event that cannot be used is counted and deleted. A fault of ours in one session drops that session's journal, and
its next event starts it afresh. A failing disk stops the step and leaves everything where it is, to be tried again.
`status.py` has the files through which the worker tells the commands of all this.
"""
