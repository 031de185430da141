"""This finds the settings of Codex that keep our hooks from running. Codex itself says nothing of most of them."""

import sys
from collections.abc import Iterator
from pathlib import Path

from otel_bridge.extension.live import Conflict
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.text_files import read_text_file
from otel_bridge.sources.codex.live.hook_file import CodexHookFile
from otel_bridge.sources.codex.live.trust import Trust

_KNOWN_KEYS = ("hooks", "description")


def conflicts_of(path: Path) -> Iterator[Conflict]:
    """Yield what gets in the way of the hooks in one file."""
    if sys.platform == "win32":
        message = "On Windows, Codex runs hooks without the POSIX shell that ours need. Use `otel-bridge import`."
        yield Conflict(message, stops_tracing=True, prevents_install=True)
    try:
        file = CodexHookFile(path)
        config = file.config()
    except BridgeError as error:
        yield Conflict(str(error), stops_tracing=True)
        return

    if config.turns_hooks_off:
        yield Conflict(
            f"{config.path} turns all hooks off. Remove `hooks = false` from [features].", stops_tracing=True
        )
    if unknown := [key for key in file.values if key not in _KNOWN_KEYS]:
        yield Conflict(f"Codex ignores {path}, since it has the key {unknown[0]!r}. Remove that.", stops_tracing=True)
    if read_text_file(path).encoding != "utf-8":
        yield Conflict(f"Codex cannot read {path}. Save it as UTF-8 without a byte-order mark.", stops_tracing=True)

    states = file.trust_in_ours()
    stops_tracing = Trust.TRUSTED not in states
    if untrusted := states.count(Trust.UNTRUSTED):
        message = (
            f"Codex skips {untrusted} of our hooks in {path} until you trust them. "
            "Start `codex`, and review them in `/hooks`."
        )
        yield Conflict(message, stops_tracing)
    if disabled := states.count(Trust.DISABLED):
        yield Conflict(f"You have turned off {disabled} of our hooks in {path}. `/hooks` turns them on.", stops_tracing)
