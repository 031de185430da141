"""Opens a file as UTF-8 bytes, whatever its compression and encoding."""

import codecs
import io
from typing import IO, Any

from otel_bridge.model.encodings import detect_encoding

_BUFFER = 64 * 1024
_GZIP = b"\x1f\x8b"


class _Transcoded(io.RawIOBase):
    def __init__(self, source: IO[bytes], encoding: str) -> None:
        self._source = source
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._pending = b""

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._source.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        while not self._pending:
            data = self._source.read(_BUFFER)
            self._pending = self._decoder.decode(data, final=not data).encode()
            if not data:
                break
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        self._pending = self._pending[size:]
        return size


def open_utf8(path: str, buffer: int = _BUFFER) -> io.BufferedReader:
    stream: Any = open(path, "rb", buffering=buffer)  # noqa: SIM115 (the caller closes it)
    try:
        if stream.peek(2).startswith(_GZIP):
            import gzip

            stream.close()
            stream = gzip.open(path)  # noqa: SIM115
        encoding, mark = detect_encoding(stream.peek(4))
        stream.read(len(mark))
    except BaseException:
        stream.close()
        raise
    return stream if encoding == "utf-8" else io.BufferedReader(_Transcoded(stream, encoding), buffer)


def is_plain(path: str) -> bool:
    """Whether a reader may start at any line of the file."""
    with open(path, "rb") as file:
        head = file.read(4)
    return head.startswith(b"{") and detect_encoding(head)[0] == "utf-8"
