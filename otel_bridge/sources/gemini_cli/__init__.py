"""This source reads the sessions of Gemini CLI, and traces it while it runs."""
