"""Runs inside a program that uses the framework. `otel_bridge.entities` makes it public."""
