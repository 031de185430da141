"""The hook that an agent runs, and the spool through which it reaches the worker."""
