"""Reads round logs, which a patched Claude Code writes with every event of the model's stream."""
