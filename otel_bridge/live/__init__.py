"""Tracing while the agent runs: the hook, its spool, the worker, the installer and the servers."""
