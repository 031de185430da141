"""Remembers which spans of a session each reader of `current_round` has had."""

from otel_bridge.model import ids
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.span import Outcome, Span
from otel_bridge.settings.folders import state_folder
from otel_bridge.settings.text_files import write_atomically

_REMEMBERED = 20_000  # spans; more than any one round has
_HEADER = "otel-bridge-cursor-1"


def take_unseen(spans: list[Span], session_id: str, reader: str) -> list[Span]:
    from filelock import FileLock

    folder = state_folder() / "cursors"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / ids.trace_id(session_id, reader).hex()
    with FileLock(folder / "lock"):  # parallel subagents stop at the same moment
        seen = path.read_text(errors="replace").split()[1:] if path.exists() else []
        known = set(seen)
        unseen = [span for span in spans if span.outcome != Outcome.RUNNING and span.span_id.hex() not in known]
        if unseen:
            seen += [span.span_id.hex() for span in unseen]
            try:
                write_atomically(path, "\n".join([_HEADER, *seen[-_REMEMBERED:]]).encode(), 0o600)
            except BridgeError as error:
                raise OSError(str(error)) from error
    return unseen
