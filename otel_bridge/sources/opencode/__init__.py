"""OpenCode keeps its sessions in a database, and takes a plugin where other agents take hooks."""
