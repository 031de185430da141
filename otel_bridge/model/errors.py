"""This module defines the one error that users are meant to read."""


class BridgeError(Exception):
    """Something is wrong with the input, the settings or the state. The message names the cause and the place."""
