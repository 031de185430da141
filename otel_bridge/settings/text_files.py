"""Files that people edit by hand, read and written back in the form in which their editor saved them."""

import codecs
import os
from pathlib import Path
from typing import NamedTuple

from otel_bridge.model.encodings import detect_encoding
from otel_bridge.model.errors import BridgeError


class TextFile(NamedTuple):
    text: str = ""  # with plain newlines
    encoding: str = "utf-8"
    mark: bytes = b""
    newline: str = "\n"

    def encoded(self) -> bytes:
        return self.mark + self.text.replace("\n", self.newline).encode(self.encoding)


def read_text_file(path: Path) -> TextFile:
    """A missing file reads as an empty one."""
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return TextFile()
    except OSError as error:
        raise BridgeError(f"cannot read {path}: {error.strerror}") from error
    encoding, mark = detect_encoding(data)
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeError:
        try:
            encoding = "cp1252"
            text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252")
        except UnicodeError as error:
            raise BridgeError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252") from error
    newline = "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"
    return TextFile(text.replace(newline, "\n"), encoding, mark, newline)


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Replace what `path` points to, so that a symlink stays one. Without `mode`, the file keeps its own."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if mode is None and target.exists():
            mode = target.stat().st_mode & 0o7777
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
        try:
            with open(os.open(scratch, flags, 0o666 if mode is None else mode), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if mode is not None:
                scratch.chmod(mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from error
