"""Sees what a hook reads and prints, and leaves both as they would be without us."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from otel_bridge.hook.launcher import spooling, wrapping


def peek_at_stdin() -> bytes:
    """Works on the descriptor, since hook libraries bind `sys.stdin` when they are imported."""
    import stat
    import tempfile

    mode = os.fstat(0).st_mode
    if stat.S_ISCHR(mode):
        return b""
    if stat.S_ISREG(mode):
        start = os.lseek(0, 0, os.SEEK_CUR)
        try:
            return spooling.read_stdin(0)[0]
        finally:
            os.lseek(0, start, os.SEEK_SET)
    payload, is_whole = spooling.read_stdin(spooling.SILENCE)
    if not payload:
        return b""
    try:
        if is_whole:
            with tempfile.TemporaryFile(buffering=0) as copy:
                spooling.write_all(copy.fileno(), payload)
                copy.seek(0)
                os.dup2(copy.fileno(), 0)
            return payload
    except OSError:
        pass  # a full disk
    _give_back_through_a_pipe(payload)
    return payload


def _give_back_through_a_pipe(payload: bytes) -> None:
    import threading

    rest = os.dup(0)
    (reader, writer) = os.pipe()
    os.dup2(reader, 0)
    os.close(reader)

    def pump() -> None:
        try:
            chunk = payload
            while chunk:
                spooling.write_all(writer, chunk)
                chunk = os.read(rest, 1 << 16)
        except OSError:
            pass
        finally:
            os.close(writer)

    threading.Thread(target=pump, daemon=True).start()


@contextmanager
def copying_stdout(output: bytearray) -> Iterator[None]:
    """Listens in on the stream itself. Redirecting the descriptor would lose the verdict on `os._exit`."""
    text = sys.stdout
    stream: Any = getattr(text, "buffer", None)
    if not hasattr(stream, "__dict__"):
        yield
        return
    write, was_patched = stream.write, "write" in vars(stream)

    def write_and_copy(data: bytes) -> Any:
        written = write(data)
        if len(output) < wrapping.KEPT_OUTPUT:
            output.extend(data)
        return written

    stream.write = write_and_copy
    try:
        yield
        if not text.closed:
            text.flush()
    finally:
        if was_patched:
            stream.write = write
        else:
            del stream.write
