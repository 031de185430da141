"""This package follows Claude Code's sessions while they run, and knows where its hooks are set."""
