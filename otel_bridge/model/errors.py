"""The error that users are meant to read."""


class BridgeError(Exception):
    """A problem with input, settings or state. The message names the cause and the place."""
