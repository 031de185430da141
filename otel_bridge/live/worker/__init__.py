"""Installed launchers start the worker as `python -m otel_bridge.live.worker`."""
