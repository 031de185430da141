"""A fault is described here in words that are safe to put in a log."""

import os
import traceback

from otel_bridge.model.errors import BridgeError

# The innermost frame is often in a library, and three usually reach back to the line of ours that called it.
_FRAMES_SHOWN = 3


def describe_fault(error: BaseException) -> str:
    """Return the error's type and where it was raised, such as `KeyError at calls.py:82 < session.py:40`.

    The message of an arbitrary exception may repeat users' text, so it is left out. A `BridgeError` is written for
    users to read, so its message is returned instead.
    """
    if isinstance(error, BridgeError):
        return str(error)

    locations = [
        f"{os.path.basename(frame.f_code.co_filename)}:{line_number}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
    ]
    if not locations:
        return type(error).__name__

    innermost_first = reversed(locations[-_FRAMES_SHOWN:])
    return f"{type(error).__name__} at {' < '.join(innermost_first)}"
