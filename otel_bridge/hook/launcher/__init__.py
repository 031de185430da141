"""These modules run inside a hook. They are copied to the state folder and run by `python -I -S`.

The agent waits for them, so they import next to nothing: `json` or `signal` alone would double the cost of a hook.

An upgrade replaces the copies one at a time while hooks run, so each module must go on serving the released versions
of those that call it.
"""
