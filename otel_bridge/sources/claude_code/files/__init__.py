"""Claude Code's files: which belong to one session, which sessions share history, and reading them side by side."""
