"""The way that every finished span takes: the limits, then each sink with its own content policy."""
