"""These modules install our hooks into Gemini CLI, and follow its running sessions."""
