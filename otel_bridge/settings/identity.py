"""The setting `identify` lets spans say who made them, and on which machine."""

import getpass
import platform
from contextlib import suppress

from otel_bridge.model import names


def identity() -> dict[str, str]:
    """Return the login name and the host's name as resource attributes."""
    attributes = {names.HOST_NAME: platform.node()}
    with suppress(KeyError, OSError):  # A container may run under a user id that has no name.
        attributes[names.USER_NAME] = getpass.getuser()
    return attributes
