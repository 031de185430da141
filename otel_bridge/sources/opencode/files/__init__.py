"""These modules find the stores in which OpenCode keeps its sessions, and read them."""
