"""This source reads the history of Codex, and traces it while it runs."""
