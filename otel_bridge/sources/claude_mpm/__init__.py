"""Reads the events that claude-mpm's hooks post, from files or live through `otel-bridge serve`."""
