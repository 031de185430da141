"""This takes our part out of a wrapped hook's command, where an agent has quoted it in a message.

`install.hook_lines` writes those commands. Histories keep every form that it has ever written.
"""

import re

MARK = " # otel-bridge"
WRAP_END = f'; exec "$@"{MARK}'
SAME_SHELL = 'set -- "$0" -c '

_QUOTE_IN_QUOTES = "'\"'\"'"  # as `shlex.quote` writes it
_OUR_PART = rf"(?:_ob=|\[ -x )[^\n]{{1,4096}}?{re.escape(WRAP_END)}"  # the limit keeps the search linear
_SHELL_FORM = re.compile(
    rf"\[{re.escape(SAME_SHELL)}(?:'((?:[^']++|{_QUOTE_IN_QUOTES})*+)'|([^\s';]++)); {_OUR_PART}\]"
)
_EXEC_FORM = re.compile(rf"\[sh -c {_OUR_PART} sh ")


def without_wrapping(message: str) -> str:
    """Return the message as it would be had the hook not been wrapped. It has the command in square brackets."""
    if MARK not in message:
        return message
    return _EXEC_FORM.sub("[", _SHELL_FORM.sub(_original_command, message))


def _original_command(match: re.Match[str]) -> str:
    command = match[2] or match[1].replace(_QUOTE_IN_QUOTES, "'")
    return f"[{command}]"
