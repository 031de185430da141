"""`otel-bridge run` starts a command, and traces the agents in it for as long as it runs.

Theory of operation
===================

A run does the worker's job in its own process, so nothing has to outlive it, and its flags and keys never enter the
agent's environment. It has a folder in `runs/` of the state folder, with a launcher, a spool and journals of its own
(`folder.py`). The outbox and the archive are those of the state folder, so a later `import` sends nothing again.

It learns of a session in three ways, and the agent's `Follower` then makes the spans (`sessions.py`):

- Hooks that the agent gets for this run, through variables or through added arguments (`hooks.py`).
- Hooks that are installed. While the run lasts, they spool into its folder, and the worker hears nothing.
- A watch on the command's processes, for an agent that runs no hooks (`watch.py`).

The command gets our streams, our process group and our signals (`command.py`). Once it has ended, all open work is
closed and delivered (`tracing.py`, `routes.py`). No fault in any of this reaches the command or its exit status.
"""
