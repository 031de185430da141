"""Traces AG-UI streams as they pass. The wrapper, the middleware and the proxy each show their events to a `Tap`."""
