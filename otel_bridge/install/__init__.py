"""Adds our hooks to Claude Code's settings, and takes them out again."""
