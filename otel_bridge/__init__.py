"""Turns the loose events of AI agents into OpenTelemetry spans."""

__version__ = "0.1.0"
