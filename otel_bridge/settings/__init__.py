"""This package knows where otel-bridge keeps its files, and what the user has chosen."""
