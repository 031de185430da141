"""Keeps faults in tracing from the traced program, and from flooding a log."""
