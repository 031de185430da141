"""Claude Code: the transcript says what happened, and hook events sharpen the times.

A `ClaudeCodeSession` takes the rows of each file in file order. Rows of different files, and hook events, may come in any order,
provided that a cause is fed before its effect. Each agent's rows go to its `Thread`, whose spans belong to a `Run`: a
round, a warm-up, or one stretch of a subagent's work. Without a transcript, hook events are played as rows.
"""
