"""OpenCode is traced live through a plugin, which says when a session is at work, and through its store."""
