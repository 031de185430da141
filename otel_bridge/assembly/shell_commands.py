"""This module says what a shell command and its exit code tell, in the same way for every agent."""

from otel_bridge.model import names
from otel_bridge.model.span import Attributes
from otel_bridge.privacy.commands import executable_of

_COMMAND_NOT_FOUND = 127  # With this, a shell says that the word which it was to run is no command.
_KILLED = (137, 143)  # A shell reports SIGKILL and SIGTERM like this.


def shell_attributes(command: str, exit_code: int | None, *, is_powershell: bool = False) -> Attributes:
    """Return the attributes of a shell command that may leave the machine at every content level."""
    attributes: Attributes = {}
    if exit_code != _COMMAND_NOT_FOUND and (executable := executable_of(command, is_powershell=is_powershell)):
        attributes[names.EXECUTABLE] = executable
    if exit_code is not None:
        attributes[names.EXIT_CODE] = exit_code
    return attributes


def error_type_of(exit_code: int) -> str:
    """Return the `error.type` of a command that has failed with this exit code."""
    return "killed" if exit_code in _KILLED else "tool_error"
