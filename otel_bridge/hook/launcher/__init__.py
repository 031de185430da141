"""What runs inside a hook. These modules are copied to the state folder and run by `python -I -S`.

Claude Code waits for them, so they import next to nothing: `json` or `signal` alone would double the cost of a hook.
"""
