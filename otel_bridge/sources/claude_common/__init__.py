"""What Claude Code's transcripts, round logs and claude-mpm events have in common."""
