"""The in-process API, on the TracerProvider of the application."""
