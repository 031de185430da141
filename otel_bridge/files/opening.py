"""This module opens a file as UTF-8 bytes, which is what msgspec reads, whatever its compression and encoding."""

import codecs
import io
from functools import partial
from typing import Any

from otel_bridge.model.encodings import encoding_of

BUFFER = 64 * 1024  # for reading a whole file; a larger buffer would be mapped anew for each file
HEAD_BUFFER = 16 * 1024  # for reading a file's first records, which are rarely longer
SQLITE_SIGNATURE = b"SQLite format 3\0"
_GZIP_SIGNATURE = b"\x1f\x8b"
_ZSTANDARD_SIGNATURE = b"\x28\xb5\x2f\xfd"


class _ZstandardReader(io.RawIOBase):
    """This stream unpacks a Zstandard file, and reports damage as an OSError, as other streams do."""

    def __init__(self, path: str) -> None:
        import pyzstd

        self._file = pyzstd.ZstdFile(path)
        self._damage = pyzstd.ZstdError

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._file.readinto1(buffer))
        except self._damage as error:
            raise OSError(str(error)) from error


class _Utf8Transcoder(io.RawIOBase):
    """This stream gives the text of another stream as UTF-8 without a byte-order mark."""

    def __init__(self, source: io.BufferedIOBase, encoding: str) -> None:
        # A bad byte in UTF-8 is passed on as it is, so that the reader can report it with its line.
        errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
        self._source = source
        self._texts = codecs.iterdecode(iter(partial(source.read1, BUFFER), b""), encoding, errors)
        self._pending = b""

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._source.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        if not self._pending:
            self._pending = next(self._texts, "").encode("utf-8", "surrogateescape")
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        self._pending = self._pending[size:]
        return size


def open_utf8(path: str, buffer: int = BUFFER) -> io.BufferedReader:
    """Open a plain or compressed file for reading its text as UTF-8 bytes."""
    stream: Any = open(path, "rb", buffering=buffer)  # noqa: SIM115 (the caller closes it)
    try:
        if stream.peek(2).startswith(_GZIP_SIGNATURE):
            import gzip

            stream.close()
            stream = gzip.open(path)  # noqa: SIM115
        elif stream.peek(4).startswith(_ZSTANDARD_SIGNATURE):
            stream.close()
            stream = io.BufferedReader(_ZstandardReader(path), buffer)
        encoding = encoding_of(stream.peek(4))
    except BaseException:
        stream.close()
        raise
    if encoding != "utf-8":
        stream = io.BufferedReader(_Utf8Transcoder(stream, encoding), buffer)
    reader: io.BufferedReader = stream
    return reader


def is_plain(path: str) -> bool:
    """Tell whether the file is uncompressed UTF-8 that begins with a record, so that a reader may seek in it."""
    with open(path, "rb") as file:
        head = file.read(4)
    return head.startswith(b"{") and encoding_of(head) == "utf-8"


def is_database(path: str) -> bool:
    """Tell whether the file is an SQLite database. Closing it ends any locks that this process has on it."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(len(SQLITE_SIGNATURE)) == SQLITE_SIGNATURE
    except OSError:
        return False
