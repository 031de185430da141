"""The link is a script that leads shared hook lines to this user's launcher. It prints that folder, or else it fails.

It has the same place in every home and on every system, so a line can name it without naming one machine. It saves
such a line the start of `otel-bridge launcher`, and lets it work where that command is not on the agent's PATH.
"""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from otel_bridge.hook.launcher_files import READY_SHELL, launcher_folder
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.folders import HOME_VARIABLE
from otel_bridge.settings.text_files import write_atomically

LINK = "~/.local/state/otel-bridge/launcher.sh"

_HEADER = "# otel-bridge-link-1\n"
_BODY = f"""[ -z "${HOME_VARIABLE}" ] || [ "${HOME_VARIABLE}" = "$chosen_home" ] || exit 1
. "$launcher/{READY_SHELL}"
"""


class Link(NamedTuple):
    """Names the state folder of the sessions whose `OTELBRIDGE_HOME` is unset or is `chosen_home`."""

    state: Path
    chosen_home: str

    @property
    def applies_here(self) -> bool:
        """Say whether the link serves a session that has the variables of this process."""
        return os.environ.get(HOME_VARIABLE, "") in ("", self.chosen_home)


def write_link(state: Path) -> None:
    """Lead shared hooks to the launcher in this state folder. Raise BridgeError if the link cannot be written."""
    link = Link(state, os.environ.get(HOME_VARIABLE, ""))
    if read_link() == link:
        return
    path = Path(LINK).expanduser()
    launcher = shlex.quote(launcher_folder(state).as_posix())
    script = f"{_HEADER}launcher={launcher}\nchosen_home={shlex.quote(link.chosen_home)}\n{_BODY}"
    try:
        # This is also the usual state folder on Linux, which only its owner may read.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from error
    write_atomically(path, os.fsencode(script), 0o600)


def read_link() -> Link | None:
    """Return what the link says, or None if there is none that can be used."""
    try:
        script = os.fsdecode(Path(LINK).expanduser().read_bytes())
        launcher, chosen_home, *_ = shlex.split(script.removeprefix(_HEADER))
    except (OSError, ValueError):
        return None
    if not script.startswith(_HEADER):
        return None
    return Link(Path(launcher.removeprefix("launcher=")).parent, chosen_home.removeprefix("chosen_home="))
