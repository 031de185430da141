"""This module reads files that people edit by hand, and writes them back as their editor saved them."""

import os
from pathlib import Path
from typing import NamedTuple

from otel_bridge.model.encodings import decode_text, encoding_of
from otel_bridge.model.errors import BridgeError

# With this handler a byte that is not UTF-8 is written back unchanged, so editing a file never damages it.
_KEEP_BAD_BYTES = "surrogateescape"


class TextFile(NamedTuple):
    """This is the text of a file, with what is needed to save it in the same form."""

    text: str = ""  # with plain newlines
    encoding: str = "utf-8"
    newline: str = "\n"

    def encoded(self) -> bytes:
        return self.text.replace("\n", self.newline).encode(self.encoding, _KEEP_BAD_BYTES)


def read_text_file(path: Path) -> TextFile:
    """Read a text file. A missing file reads as an empty one."""
    try:
        data = path.read_bytes()
        text = decode_text(data, _KEEP_BAD_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return TextFile()
    except OSError as error:
        raise BridgeError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BridgeError(f"{path} is not valid {error.encoding} at byte {error.start}. Save it as UTF-8.") from error
    newline = _newline_of(text)
    return TextFile(text.replace(newline, "\n"), encoding_of(data), newline)


def _newline_of(text: str) -> str:
    for newline in ("\r\n", "\n", "\r"):
        if newline in text:
            return newline
    return "\n"


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Replace the file that `path` points to, so that a symlink stays one. Without `mode`, the file keeps its own."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if mode is None and target.exists():
            mode = target.stat().st_mode & 0o7777
        try:
            _write_to_disk(scratch, data, mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from error


def _write_to_disk(path: Path, data: bytes, mode: int | None) -> None:
    # The file is created with its mode, so that nobody else can open it while it is written.
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
    descriptor = os.open(path, flags, 0o666 if mode is None else mode)
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if mode is not None:
        # The umask may have taken bits away.
        path.chmod(mode)
