"""This package holds what Claude Code's transcripts, round logs and claude-mpm events have in common."""

SERVICE = "claude-code"
PROVIDER = "anthropic"
