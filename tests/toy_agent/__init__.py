"""Toy is a made-up agent that exists only in these tests. It shows all that a new agent needs.

It keeps one file for each session in `~/.toy/sessions`, and runs the command hooks in `~/.toy/hooks.json`.
"""

from contextlib import contextmanager
from unittest.mock import patch

from otel_bridge.sources import registry


@contextmanager
def registered():
    """Add the one line to the registry that a real agent has there for good."""
    with patch.dict(registry.MODULES, toy="tests.toy_agent.source"):
        yield
