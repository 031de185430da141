"""This package makes the cost of a session add up to Claude Code's own total.

Theory of operation
-------------------

As it exits, Claude Code writes a `cost-state` row: a *statement* (statements.py) of its tokens and dollars for each
model. That includes requests of which the transcript has no record, such as the one for a title. What a statement has
beyond our spans is the *remainder*, and becomes one model span for each model (remainder.py).

A statement is a running total over a *period*, which begins at its `startTime`. A resume or a fork that finds a
statement goes on with its period. After `/clear`, `/branch` or a process that was killed, a new period may begin.

The `CostLedger` (ledger.py) keeps what has been accounted for in the current period: the statement that a fork
inherited, the recorded calls, and the earlier remainders. Since that is a running total too, an error does not add up.
Where it is not known what went before, as in a fork whose original is gone, the first statement gives no remainder and
only becomes the base for the next. So a doubt may leave something out, but does not count anything twice.

A statement has no time, and can be read before the last rows of a subagent. It is therefore held, and settled when all
the work of its process has been read: once nothing is open, or once the next process begins to work.
"""
