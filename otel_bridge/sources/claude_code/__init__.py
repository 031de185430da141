"""Claude Code: its transcripts, its hooks and the API for the authors of hooks."""
