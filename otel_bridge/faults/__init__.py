"""This package keeps faults in tracing from harming the traced program, leaking its text or flooding a log.

`guard` swallows a fault inside the host's process, `description` says what went wrong without quoting users' text,
and `rate_limit` decides how often a message may be repeated.

The host may also handle a signal or fork at any moment. `signals` tells a handler's exception from a fault of ours,
`shield` moves work that must not be interrupted off the main thread, and `locks` has a lock that survives both.
"""
