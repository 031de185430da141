"""Finds, opens, decodes and recognises files, and feeds them to the right source."""
