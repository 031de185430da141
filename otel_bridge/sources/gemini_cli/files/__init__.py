"""These modules find the session files of Gemini CLI, and read them."""
