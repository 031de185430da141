"""Delivery takes finished spans to an OTLP backend, and loses none without saying so.

Theory of operation
-------------------

A span is encoded once (`protobuf`) and written to the outbox (`outbox`), an SQLite file that all of a user's processes
share (`database`). It is stored in a batch, whose body is a complete export request. Bodies that are joined are a
request too, so the sender does not have to decode them. The ledger (`ledger`) remembers each span's id, so that a span
that is read again is not stored again. Spans reach the outbox in `parcels`, which an import packs in other processes.

For each destination, a span is in exactly one of these states, and the balance (`balance`) counts them:

    added --> waiting --> delivered   The backend accepted the request.
      |        ^ | |
      |        | | +----> rejected    The backend accepted the request, and reported some spans as rejected.
      |        | +------> refused     The backend called it invalid or too large. It stays on disk.
      |        +-------------+        `flush --retry-refused` makes it wait again.
      +-----------------> dropped     The outbox was at its cap or unwritable, a waiting batch failed its checksum,
                                      or `flush --discard-refused` deleted it.

Each move is one transaction, so `added` is the sum of the other five whenever a process is killed. Nothing corrects
these counts afterwards.

A `Sender` (`sender`) makes one attempt at a time, under a file lock for its destination (`sender_lock`). A transport
(`transport`) reduces the backend's HTTP or gRPC response to an `Answer` (`answers`), which decides the next move. A
request that is invalid or too large is halved until the spans at fault stand alone. After any other failure the spans
go on waiting. A batch is deleted only after the backend has accepted it, so a lost response sends a span twice rather
than never.

A `BackgroundSender` (`background`) runs the sender in a thread. It is idle while nothing waits, sends while attempts
succeed, and backs off after a failure. A command waits for it until the outbox is empty or delivery is stuck.
A fork waits briefly for an attempt that is under way (`fork_gate`), and the child starts a thread of its own.

When SQLite reports that the file is corrupt, the file is moved aside and an empty outbox takes its place. The spans
that waited are lost, and so are the counts. The new outbox records this as a loss of unknown size.
"""
