"""claude-mpm: the events that its hooks post, from files or from `otel-bridge serve`."""
