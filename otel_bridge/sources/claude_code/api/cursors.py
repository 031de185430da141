"""A cursor remembers which spans of a session one reader of `current_round` has been given.

It is a file in the state folder: a header line, and then a span id in hex on each line, the oldest first.
"""

from pathlib import Path

from otel_bridge.model import ids
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.span import Outcome, Span
from otel_bridge.settings.folders import state_folder
from otel_bridge.settings.text_files import write_atomically

_HEADER = "otel-bridge-cursor-1"
# Only the ids of the current round matter. The largest real round that we have seen has 468 spans.
_REMEMBERED_SPANS = 20_000


def take_unseen(spans: list[Span], session_id: str, reader: str) -> list[Span]:
    """Return the finished spans that this reader has not been given yet, and remember that it has them now."""
    from filelock import FileLock

    folder = state_folder() / "cursors"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / ids.trace_id(session_id, reader).hex()  # The hash turns any reader's name into a file name.
    finished = [span for span in spans if span.outcome != Outcome.RUNNING]

    with FileLock(folder / "lock"):  # The hooks of parallel subagents run at the same moment.
        seen_ids = _read_cursor(path)
        known = set(seen_ids)
        unseen = [span for span in finished if span.span_id.hex() not in known]
        if unseen:
            _write_cursor(path, seen_ids + [span.span_id.hex() for span in unseen])
    return unseen


def _read_cursor(path: Path) -> list[str]:
    if not path.exists():
        return []

    lines = path.read_text(errors="replace").split()
    return lines[1:]


def _write_cursor(path: Path, span_ids: list[str]) -> None:
    lines = [_HEADER, *span_ids[-_REMEMBERED_SPANS:]]
    try:
        write_atomically(path, "\n".join(lines).encode(), 0o600)
    except BridgeError as error:  # `current_round` promises an OSError.
        raise OSError(str(error)) from error
