"""The detail view, which shows one call as a block of text."""
