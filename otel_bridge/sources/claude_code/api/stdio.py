"""These functions see what a hook reads and prints, and leave both as they would be without us."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from otel_bridge.faults.signals import suppress_own
from otel_bridge.hook.launcher import spooling, wrapping

_STDIN = 0
# This is the capacity of a pipe on Linux.
_CHUNK_BYTES = 64 * 1024


def peek_at_stdin() -> bytes:
    """Return the hook's input, and leave it there for the hook to read.

    This works on the file descriptor, because hook libraries bind `sys.stdin` when they are imported.
    """
    mode = os.fstat(_STDIN).st_mode
    if stat.S_ISCHR(mode):  # It is a terminal or the null device, so no agent has started the hook.
        return b""
    if stat.S_ISREG(mode):
        return _peek_at_file()

    payload, is_whole = spooling.read_stdin(spooling.SILENCE)
    if not payload:
        return b""

    if is_whole:
        with suppress_own(OSError):  # On a full disk, a pipe has to do.
            _put_back_as_file(payload)
            return payload

    _put_back_as_pipe(payload)
    return payload


def _peek_at_file() -> bytes:
    position = os.lseek(_STDIN, 0, os.SEEK_CUR)
    try:
        payload, _ = spooling.read_stdin(0)
        return payload
    finally:
        os.lseek(_STDIN, position, os.SEEK_SET)


def _put_back_as_file(payload: bytes) -> None:
    """Replace stdin by a temporary file that holds the payload."""
    import tempfile

    with tempfile.TemporaryFile(buffering=0) as file:
        spooling.write_all(file.fileno(), payload)
        file.seek(0)
        os.dup2(file.fileno(), _STDIN)


def _put_back_as_pipe(payload: bytes) -> None:
    """Replace stdin by a pipe, which a thread fills with the payload and then with the rest of the real input."""
    import threading

    real_stdin = os.dup(_STDIN)
    reader, writer = os.pipe()
    os.dup2(reader, _STDIN)
    os.close(reader)

    def fill_pipe() -> None:
        try:
            with suppress(OSError):  # The hook may close its input without reading it.
                spooling.write_all(writer, payload)
                while chunk := os.read(real_stdin, _CHUNK_BYTES):
                    spooling.write_all(writer, chunk)
        finally:
            os.close(writer)

    threading.Thread(target=fill_pipe, daemon=True).start()


@contextmanager
def copy_stdout(output: bytearray) -> Iterator[None]:
    """Add what Python writes to stdout within the block to `output` as well.

    This listens in on the stream object. Redirecting the descriptor would keep the verdict from the agent if the hook
    ended with `os._exit`.
    """
    text_stream = sys.stdout
    byte_stream: Any = getattr(text_stream, "buffer", None)
    if not hasattr(byte_stream, "__dict__"):  # The hook has replaced stdout by something that cannot be watched.
        yield
        return

    original_write = byte_stream.write
    was_patched = "write" in vars(byte_stream)

    def write_and_copy(data: bytes) -> Any:
        written = original_write(data)
        if len(output) < wrapping.KEPT_OUTPUT:
            output.extend(data)
        return written

    byte_stream.write = write_and_copy
    try:
        yield
        if not text_stream.closed:
            text_stream.flush()  # Text that is still buffered has not reached the byte stream.
    finally:
        if was_patched:
            byte_stream.write = original_write
        else:
            del byte_stream.write
