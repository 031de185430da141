"""Follows Claude Code sessions while they run, and knows where their hooks are set."""
